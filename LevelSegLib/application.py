"""The one worker that both modules share within Slicer, polled from its event loop."""

import atexit
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from LevelSegLib.client import Worker
from LevelSegLib.packages import Packages

_POLL_MILLISECONDS = 4


@cache
def shared_worker() -> Worker:
    """In the application it runs PythonSlicer with private packages; on the slicer-core wheel, this Python."""
    launcher = shutil.which("PythonSlicer")
    worker = Worker(launcher, Packages(_packages_parent())) if launcher else Worker(sys.executable)
    poll_from_event_loop(worker)
    slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.EndCloseEvent, lambda scene, event: worker.forget())
    atexit.register(lambda: worker.process and worker.process.stop())
    return worker


def poll_from_event_loop(worker: Worker) -> None:
    """Python threads stall in Slicer, so a timer polls the worker while it has work."""
    import qt

    def poll() -> None:
        worker.poll()
        if not worker.busy:
            timer.stop()

    timer = qt.QTimer()
    timer.interval = _POLL_MILLISECONDS
    timer.connect("timeout()", poll)
    worker.on_work = lambda: timer.start()


def consents_to_install(packages: Packages, wheels: Path | None = None) -> bool:
    question = _(
        "LevelSeg needs these Python packages, and those that they depend on (about 850 MB once installed):\n\n"
        "{names}\n\nThey come from {source} and go into a folder of their own, {folder}. "
        "Slicer's packages are not changed.\n\nInstall them now?"
    )
    source = wheels or _("the Python Package Index")
    names = ", ".join(packages.requirements)
    return slicer.util.confirmOkCancelDisplay(question.format(names=names, source=source, folder=packages.folder))


def _packages_parent() -> Path:
    """By default where Slicer keeps this revision's settings and extensions."""
    return Path(os.environ.get("LEVELSEG_PACKAGES") or Path(slicer.app.slicerRevisionUserSettingsFilePath).parent)
