"""What both panels share. The scene is the only state: a change to it schedules one `refresh` of every control."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from levelseg.box import Colour
from levelseg.errors import Cancelled, LevelSegError
from levelseg.settings.base import Settings
from LevelSegLib import rois
from LevelSegLib.client import Job
from LevelSegLib.history import Outcome
from LevelSegLib.logic import SegmentationLogic
from LevelSegLib.nodes import Node
from LevelSegLib.panel.box_controls import BoxControls
from LevelSegLib.panel.install_controls import InstallControls
from LevelSegLib.panel.review_controls import ReviewControls
from LevelSegLib.panel.run_controls import RunControls
from LevelSegLib.panel.state import PanelState
from LevelSegLib.panel.watcher import SceneWatcher

_SHARED_FORMS = {"installArea": "Install.ui", "boxArea": "Boxes.ui", "runArea": "Run.ui", "reviewArea": "Review.ui"}
_SHORTCUTS = {
    "1": "objectButton",
    "2": "backgroundButton",
    "3": "limitButton",
    "Ctrl+Return": "applyButton",
    "Ctrl+Z": "undoButton",
    "Ctrl+Y": "redoButton",
}


class Panel(ScriptedLoadableModuleWidget):
    def __init__(self, parent: Any, logic: SegmentationLogic) -> None:
        self.logic: Any = logic
        self.state = PanelState(logic)
        self._selectors: dict[str, Any] = {}
        self._tooltips: dict[str, str] = {}
        self._shortcuts: list[Any] = []
        self._shown_output: Node = None
        self._offered: set[str] = set()
        self.entered = self._refreshing = False
        super().__init__(parent)  # Without a parent, this calls `setup`.

    @property
    def volume(self) -> Node:
        """The volume on whose grid the result will lie."""
        raise NotImplementedError

    def missing_volume(self) -> str:
        """What the user has to choose before drawing, or nothing."""
        raise NotImplementedError

    def missing(self) -> str:
        """What Apply waits for, or nothing."""
        return self.missing_packages() or self.missing_volume()

    def missing_packages(self) -> str:
        return "" if self.logic.worker.installed else _("Install the packages first.")

    def settings(self) -> Settings:
        raise NotImplementedError

    def start(self) -> Job[Outcome]:
        raise NotImplementedError

    def object_name(self) -> str:
        """The name of the next object box."""
        raise NotImplementedError

    def colour_of(self, name: str) -> Colour | None:
        """The colour of the object boxes with this name."""
        raise NotImplementedError

    def setup_module(self) -> None:
        raise NotImplementedError

    def settle_module(self) -> None:
        """Bring the scene in line with what the user did outside the panel."""
        raise NotImplementedError

    def refresh_module(self) -> None:
        raise NotImplementedError

    @property
    def output(self) -> Node:
        return self.state.node("output")

    @property
    def outcome(self) -> Outcome | None:
        return self.logic.outcome(self.output)

    def setup(self) -> None:
        super().setup()
        self._form = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(self._form)
        areas = slicer.util.childWidgetVariables(self._form)
        for area, file in _SHARED_FORMS.items():
            getattr(areas, area).layout().addWidget(slicer.util.loadUI(str(Path(__file__).parents[1] / "UI" / file)))
        self.ui = slicer.util.childWidgetVariables(self._form)
        self.watcher = SceneWatcher(self.refresh, self._on_close, self._is_selected)
        self.boxes, self.runs, self.review = BoxControls(self), RunControls(self), ReviewControls(self)
        self._installer = InstallControls(self)
        self.bind(self.ui.outputSelector, "output", self.logic.cancel_runs)
        self.setup_module()
        self.say([])
        self.refresh()

    def enter(self) -> None:
        self.entered = True
        self.runs.forget()
        for keys, name in _SHORTCUTS.items():
            shortcut = qt.QShortcut(qt.QKeySequence(keys), slicer.util.mainWindow() or self._form)
            shortcut.connect("activated()", lambda name=name: getattr(self.ui, name).click())
            self._shortcuts.append(shortcut)
        with self._reporting():
            self.logic.worker.warm(self.logic.kind)
        self.refresh()

    def exit(self) -> None:
        self.entered = False
        self.boxes.stop_drawing()
        while self._shortcuts:
            shortcut = self._shortcuts.pop()
            shortcut.enabled = False
            shortcut.deleteLater()

    def cleanup(self) -> None:
        self.exit()
        self.logic.cancel()
        self.watcher.stop()

    def on(
        self, control: Any, signal: str, action: Callable[..., object], unless: Callable[[], bool] = lambda: False
    ) -> None:
        """Connect a user's action. Its refusal becomes a message, and the panel is refreshed after it."""

        def slot(*arguments: Any) -> None:
            if not (self._refreshing or unless()):
                with self._reporting():
                    action(*arguments)
                self.refresh()

        control.connect(signal, slot)

    def bind(self, selector: Any, role: str, then: Callable[[], object] = lambda: None) -> None:
        """Keep a node selector's choice in the scene."""

        def choose(node: Node) -> None:
            if node is not self.state.node(role):
                if old := self.state.node(role):
                    self._offered.add(old.GetID())
                self.state.set_node(role, node)
                then()

        self._selectors[role] = selector
        selector.setMRMLScene(slicer.mrmlScene)
        # A selector that loses its node moves on to a neighbour, which the user never chose.
        self.on(selector, "currentNodeChanged(vtkMRMLNode*)", choose, unless=lambda: self.watcher.moving)

    def follow(self, job: Job[Any], then: Callable[[Any], object] = lambda value: None) -> None:
        """Show a job's progress, and then its error or whatever `then` makes of its value."""

        def ended(job: Job[Any]) -> None:
            if job.error is None:
                with self._reporting():
                    then(job.value)
            elif not isinstance(job.error, Cancelled):
                self.say([str(job.error)], is_error=True)
            self.watcher.schedule()

        job.on_update(lambda update: self.runs.show_progress())
        job.on_done(ended)

    def say(self, lines: Iterable[str], is_error: bool = False) -> None:
        label = self.ui.statusLabel
        label.text = "\n".join(filter(None, lines))
        label.visible = bool(label.text)
        label.styleSheet = "border-left: 4px solid #d33; padding-left: 6px;" if is_error else ""

    def enable(self, button: Any, missing: str) -> None:
        """A disabled button's tooltip says what is missing."""
        usual = self._tooltips.setdefault(button.objectName, button.toolTip)
        button.enabled, button.toolTip = not missing, missing or usual

    def show_table(self, view: Any, table: Node) -> None:
        if view.mrmlTableNode() is not table:
            view.setMRMLTableNode(table)
        view.visible = table is not None
        if table is not None:
            view.resizeColumnsToContents()
            view.resizeRowsToContents()

    def ensure_output(self) -> Node:
        if self.output is None:
            self.state.set_node("output", self.logic.new_segmentation(self.volume))
        return self.output

    def first_offer(self, volume: Node) -> bool:
        """True once for each volume, so that a selector that the user has emptied stays empty."""
        new = volume.GetID() not in self._offered
        self._offered.add(volume.GetID())
        return new

    def volume_changed(self) -> None:
        """Each volume has its own segmentation and boxes, so one patient's result never replaces another's."""
        self.logic.cancel_runs()
        self.boxes.stop_drawing()
        self.state.set_node("output", self.logic.segmentation_of(self.volume))
        self.runs.forget()
        self.say([])
        if self.volume:
            slicer.util.setSliceViewerLayers(background=self.volume, fit=True)

    def refresh(self) -> None:
        if self._refreshing or slicer.mrmlScene.IsBatchProcessing():
            return
        self._refreshing = True
        try:
            self._form.enabled = not self.state.unreadable
            if self.state.unreadable:
                self.say([self.state.unreadable], is_error=True)
            else:
                self._update()
        finally:
            self.watcher.watch(self.state.parameters, self.output)
            self._refreshing = False

    def _update(self) -> None:
        with self._reporting():
            self.settle_module()
            self.boxes.settle()
            self._show_boxes_of_output()
            if self.entered:
                self.runs.keep_up()
        for role, selector in self._selectors.items():
            if selector.currentNode() is not self.state.node(role):
                node = self.state.node(role)
                selector.setCurrentNodeID(node.GetID() if node else "")
        for part in (self._installer, self.boxes, self.runs, self.review):
            part.refresh()
        self.refresh_module()

    def _show_boxes_of_output(self) -> None:
        if self.output is not self._shown_output:
            for segmentation, visible in ((self._shown_output, False), (self.output, True)):
                for roi in rois.owned(segmentation):
                    roi.SetDisplayVisibility(visible)
            self._shown_output = self.output
            self.runs.forget()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except LevelSegError as error:
            self.say([str(error)], is_error=True)

    def _is_selected(self, node: Node) -> bool:
        return any(selector.currentNode() is node for selector in self._selectors.values())

    def _on_close(self) -> None:
        self.logic.cancel_runs()
        self.boxes.stop_drawing()
        self._offered.clear()
        self.say([])
