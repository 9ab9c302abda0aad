"""A headless Slicer: the real scene and module logics, an event loop, and the module paths."""

import os
import sys
import tempfile
import time
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk

CHECKOUT = Path(__file__).parents[2]
MODULES = ("LevelSetsOfProbabilities", "TumorVariational")
VIEWS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}

_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Plots": "vtkSlicerPlotsLogic",
}


@cache
def start(module_paths=tuple(CHECKOUT / module for module in MODULES)):
    """Set up `slicer.mrmlScene`, `.app` and `.modules`, once, so that both modules can be imported and used.

    Returns `slicer.app`. Its `qt_missing` says why there are no widgets, if there are none; logics need none.
    """
    slicer.mrmlScene = scene = slicer.vtkMRMLScene()
    folder = tempfile.TemporaryDirectory()
    files, cache_manager = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
    cache_manager.SetRemoteCacheDirectory(folder.name)
    files.SetCacheManager(cache_manager)
    scene.SetDataIOManager(files)
    scene.SetCacheManager(cache_manager)

    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_from_hierarchy)

    logic, slicer.modules = slicer.vtkSlicerApplicationLogic(), SimpleNamespace()
    logic.SetMRMLScene(scene)
    Path(folder.name, "share", "ColorFiles").mkdir(parents=True)
    logic.SetHomeDirectory(folder.name)
    logic.SetShareDirectory("share")
    for name, class_name in _LOGICS.items():
        module_logic = getattr(slicer, class_name)()
        module_logic.SetMRMLApplicationLogic(logic)
        module_logic.SetMRMLScene(scene)
        logic.SetModuleLogic(name, module_logic)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda found=module_logic: found))
    slicer.app = SimpleNamespace(
        applicationLogic=lambda: logic,
        applicationName="Slicer",
        layoutManager=lambda: None,
        testingEnabled=lambda: True,
        topLevelWidgets=list,
        slicerRevisionUserSettingsFilePath=str(Path(folder.name, "Slicer.ini")),
        folder=folder,
        views={name: _slice_view(name, orientation) for name, orientation in VIEWS.items()},
        qt_missing=_start_qt(),
    )

    from Testing.standins import scripted

    i18n = ModuleType("slicer.i18n")
    i18n.tr, i18n.translate = lambda text: text, lambda context, text: text
    sys.modules.update({"slicer.i18n": i18n, "slicer.ScriptedLoadableModule": scripted})
    sys.path.extend(map(str, module_paths))
    return slicer.app


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_from_hierarchy(scene, event, node):
    """The desktop application's subject hierarchy plugins do this."""
    if node.IsA("vtkMRMLStorableNode") and not scene.IsClosing():
        hierarchy = scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)


def _slice_view(name, orientation):
    view = slicer.vtkMRMLSliceLogic()
    view.SetMRMLScene(slicer.mrmlScene)
    view.AddSliceNode(name).SetDefaultOrientation(orientation)
    view.GetSliceNode().SetOrientation(orientation)
    return view


def _start_qt():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    try:
        from PyQt5 import QtCore, QtGui, QtWidgets
    except ImportError as error:
        return f"Qt needs a system library that is missing: {error}"
    from Testing.standins import pythonqt, widgets

    # The offscreen platform complains of every change of a window's size.
    QtCore.qInstallMessageHandler(
        lambda kind, where, text: None if "plugin" in text or "XDG" in text else print(text, file=sys.stderr)
    )
    _start_qt.application = QtWidgets.QApplication([])
    _start_qt.application.setFont(QtGui.QFont("DejaVu Sans", 7))
    pythonqt.install()
    widgets.install()
    return ""


def open_panel(name, worker=None):
    """Make and enter a module's widget, as Slicer does when the user opens the module."""
    import qt

    parent = qt.QWidget()
    qt.QVBoxLayout(parent)
    module = import_module(name)
    panel = getattr(module, f"{name}Widget")(parent, worker and getattr(module, f"{name}Logic")(worker))
    panel.setup()
    parent.show()
    panel.enter()
    return panel


def close_panel(panel):
    panel.cleanup()
    for control in vars(panel.ui).values():
        if hasattr(control, "setMRMLScene"):
            control.setMRMLScene(None)
        if hasattr(control, "setMRMLTableNode"):
            control.setMRMLTableNode(None)
    panel.parent.close()


def spin(until, seconds=600.0):
    """Run the event loop until a condition holds. The limit allows for a first run that compiles."""
    from PyQt5 import QtCore

    from Testing.standins import pythonqt

    deadline, heartbeat = time.monotonic() + seconds, QtCore.QTimer(interval=10)
    heartbeat.start()
    while not (pythonqt.slot_errors or until()):
        if time.monotonic() > deadline:
            raise TimeoutError("The condition never held.")
        QtCore.QCoreApplication.processEvents(QtCore.QEventLoop.WaitForMoreEvents)
    if pythonqt.slot_errors:
        raise pythonqt.slot_errors.pop()


def settle(panel):
    """Run the event loop until the panel has seen every change and has no work left."""
    spin(lambda: not (panel.logic.jobs or panel.watcher.pending))
