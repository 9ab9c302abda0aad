import sys

import pytest

slicer = pytest.importorskip("slicer", exc_type=ImportError)

from Testing.standins import application  # noqa: E402

app = application.start()


@pytest.fixture(scope="session")
def worker():
    """The real worker, shared by all tests. Only the test of warming pays for that."""
    from LevelSegLib.application import shared_worker
    from LevelSegLib.client import Worker

    worker = Worker(sys.executable) if app.qt_missing else shared_worker()
    worker.warm = lambda kind: None
    yield worker
    worker.close()


@pytest.fixture(autouse=True)
def scene():
    """Each test ends with an empty scene, and fails if VTK logged an error."""
    import vtk

    log, usual = vtk.vtkStringOutputWindow(), vtk.vtkOutputWindow.GetInstance()
    vtk.vtkOutputWindow.SetInstance(log)
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear(False)
    vtk.vtkOutputWindow.SetInstance(usual)
    assert "ERROR" not in log.GetOutput(), log.GetOutput()


@pytest.fixture
def logic(worker):
    from LevelSetsOfProbabilitiesLib.logic import LevelSetsOfProbabilitiesLogic

    logic = LevelSetsOfProbabilitiesLogic(worker)
    yield logic
    logic.cancel_runs()


@pytest.fixture
def open_panel(worker):
    """Opens a module by name, as the user does."""
    if app.qt_missing:
        pytest.skip(app.qt_missing)
    from Testing.standins.pythonqt import slot_errors

    panels = []

    def open_one(name, its_worker=worker):
        panels.append(application.open_panel(name, its_worker))
        return panels[-1]

    yield open_one
    for panel in panels:
        application.close_panel(panel)
    errors, slot_errors[:] = list(slot_errors), []
    assert not errors
