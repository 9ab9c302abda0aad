import re

from Testing.standins.application import CHECKOUT


def test_the_scripting_examples_run(open_panel, capsys):
    """They need a Slicer, so the page fences them apart from the examples that run on the core alone."""
    page, names = CHECKOUT / "docs" / "slicer-scripting.md", {}
    for block in re.findall(r"^```py\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        exec(block, names)
    assert names["mask"].any() and float(capsys.readouterr().out.split()[-1]) > 0.7
