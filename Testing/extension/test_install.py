import sys
import tomllib
import zipfile

import pytest
import slicer

from levelseg import LevelSegError
from levelseg.worker.protocol import Request
from LevelSegLib.client import Worker
from LevelSegLib.packages import REQUIREMENTS, Packages
from Testing.extension.scenes import press
from Testing.standins.application import CHECKOUT


@pytest.fixture
def wheels(tmp_path):
    """A folder with one wheel, whose `numba` tells that it was found before the environment's."""
    (tmp_path / "wheels ü").mkdir()
    with zipfile.ZipFile(tmp_path / "wheels ü" / "probe-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("numba.py", "from levelseg.errors import LevelSegError\nraise LevelSegError('private numba')")
        wheel.writestr("probe-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1\n")
        wheel.writestr("probe-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("probe-1.dist-info/RECORD", "")
    return tmp_path / "wheels ü"


@pytest.fixture
def bare(tmp_path):
    worker = Worker(sys.executable, Packages(tmp_path / "private", ("probe",)))
    yield worker
    worker.close()


def test_the_installer_lists_the_packages_dependencies():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert sorted(REQUIREMENTS) == sorted(project["dependencies"]), "Update LevelSegLib/requirements.txt."


def test_the_panel_installs_after_consent_and_again_after_a_failure(open_panel, bare, wheels, tmp_path, monkeypatch):
    from LevelSegLib.application import poll_from_event_loop

    poll_from_event_loop(bare)
    panel, parent = open_panel("TumorVariational", bare), bare.packages.parent
    assert panel.ui.installArea.visible and "Install the packages" in panel.ui.applyButton.toolTip
    questions = []
    panel.ui.wheelsPath.currentPath = str(tmp_path)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", questions.append)
    press(panel, "installButton")
    assert "probe" in questions[0] and bare.process is None

    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda question: True)
    press(panel, "installButton")
    assert "not installed; pip said" in panel.ui.statusLabel.text and not list(parent.iterdir())

    (parent / "LevelSeg-packages-killed.partial").mkdir()
    (parent / "Slicer.ini").touch()
    panel.ui.wheelsPath.currentPath = str(wheels)
    press(panel, "installButton")
    assert not panel.ui.installArea.visible and set(parent.iterdir()) == {bare.packages.folder, parent / "Slicer.ini"}
    with pytest.raises(LevelSegError, match="private numba"):
        bare.submit(Request("compare", {"result": (), "reference": ()}), print).wait()


def test_a_cancelled_install_leaves_nothing_installed(bare, wheels):
    job = bare.install(wheels)
    job.on_update(lambda update: job.cancel(force=False))
    while bare.busy:
        bare.poll(0.1)
    assert not list(bare.packages.parent.iterdir())
    with pytest.raises(LevelSegError, match="not installed"):
        bare.submit(Request("box_demo"), print)
