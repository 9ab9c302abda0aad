"""Rules for every control, and the stand-ins' own strictness."""

import ast
from xml.etree import ElementTree

import pytest

from Testing.standins.application import CHECKOUT, MODULES

FOLDERS = [CHECKOUT / name for name in ("LevelSegLib", *MODULES)]
PASSIVE = {"QWidget", "QLabel", "QGroupBox"}


def test_every_control_has_a_tooltip():
    widgets = [w for folder in FOLDERS for path in folder.rglob("*.ui") for w in ElementTree.parse(path).iter("widget")]
    controls = [widget for widget in widgets if widget.get("class") not in PASSIVE]
    assert len(controls) > 40
    assert [c.get("name") for c in controls if not c.findtext("property[@name='toolTip']/string")] == []


@pytest.mark.parametrize("module", MODULES)
def test_a_disabled_button_says_what_is_missing(open_panel, module):
    panel = open_panel(module)
    forms = [path for folder in FOLDERS for path in folder.rglob("*.ui")]
    usual = {text for path in forms for text in ElementTree.parse(path).getroot().itertext()}
    disabled = [control for name, control in vars(panel.ui).items() if name.endswith("Button") and not control.enabled]
    assert len(disabled) > 8 and [button.name for button in disabled if button.toolTip in usual] == []


def test_sentences_for_the_user_are_marked_for_translation():
    unmarked = []
    for path in (path for folder in FOLDERS for path in folder.rglob("*.py") if path.stem != "selftest"):
        tree = ast.parse(path.read_text("utf-8"))
        exempt = {statement.value for statement in ast.walk(tree) if isinstance(statement, ast.Expr)}
        calls = (call for call in ast.walk(tree) if isinstance(call, ast.Call) and call.args)
        exempt |= {call.args[0] for call in calls if ast.unparse(call.func).split(".")[0] in ("_", "_log")}
        texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in exempt)
        unmarked += [text for text in texts if isinstance(text, str) and " " in text and text.endswith((".", "?"))]
    assert unmarked == []


def test_the_stand_ins_refuse_what_pythonqt_refuses(open_panel):
    import qt

    box, seen = qt.QSpinBox(), []
    with pytest.raises(TypeError):
        box.value()
    with pytest.raises(AttributeError):
        box.colour = "red"
    with pytest.raises(TypeError, match="no signal"):
        box.connect("valueChanged(double)", print)
    box.connect("valueChanged(int)", lambda: seen.append("none"))
    box.connect("valueChanged(int)", lambda *values: seen.append(values))
    box.value = 3
    assert seen == ["none", (3,)]
