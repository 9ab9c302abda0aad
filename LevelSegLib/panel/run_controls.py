"""Apply, live updates, Cancel, progress, undo and the 3D view."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from LevelSegLib import displays, rois, segments
from LevelSegLib.history import Outcome

if TYPE_CHECKING:
    from LevelSegLib.panel.base import Panel


class RunControls:
    def __init__(self, panel: "Panel") -> None:
        self._panel, ui = panel, panel.ui
        self._answered: object = None
        panel.on(ui.applyButton, "clicked()", self.apply)
        panel.on(ui.cancelButton, "clicked()", self._cancel)
        panel.on(ui.undoButton, "clicked()", lambda: self._travel(panel.logic.undo))
        panel.on(ui.redoButton, "clicked()", lambda: self._travel(panel.logic.redo))
        panel.on(ui.surfaceButton, "clicked(bool)", self._show_surface)
        panel.on(ui.liveCheckBox, "clicked(bool)", self._go_live)

    def apply(self) -> None:
        self.mark_answered()
        self._panel.follow(self._panel.start(), self._on_outcome)

    def mark_answered(self) -> None:
        """Live mode leaves the present boxes and settings alone."""
        self._answered = self._question()

    def keep_up(self) -> None:
        """In live mode, run when the boxes or the settings have changed."""
        panel = self._panel
        if panel.state.text("live") and self._question() != self._answered and not panel.missing():
            if self._answered is None:  # Opening a scene or the module is no edit.
                self.mark_answered()
            else:
                self.apply()

    def forget(self) -> None:
        self._answered = None

    def refresh(self) -> None:
        panel, ui, output = self._panel, self._panel.ui, self._panel.output
        missing = panel.missing()
        panel.enable(ui.applyButton, missing)
        hint = panel.boxes.hint or missing
        ui.hintLabel.text, ui.hintLabel.visible = hint, bool(hint)
        ui.liveCheckBox.checked = bool(panel.state.text("live"))
        if missing and self._answered is None:
            self.mark_answered()
        panel.enable(ui.undoButton, "" if panel.logic.can_undo(output) else _("There is nothing to undo."))
        panel.enable(ui.redoButton, "" if panel.logic.can_redo(output) else _("There is nothing to redo."))
        filled = output and output.GetSegmentation().GetNumberOfSegments()
        panel.enable(ui.surfaceButton, "" if filled else _("There is no segment to show yet."))
        ui.surfaceButton.checked = bool(filled and output.GetSegmentation().ContainsRepresentation(segments.SURFACE))
        self.show_progress()

    def show_progress(self) -> None:
        panel, ui = self._panel, self._panel.ui
        jobs = panel.logic.jobs
        panel.enable(ui.cancelButton, "" if jobs else _("Nothing is running."))
        ui.progressBar.visible = ui.progressLabel.visible = bool(jobs)
        if jobs:
            update = jobs[0].update
            ui.progressBar.maximum, ui.progressBar.value = 100 * bool(update.fraction), round(100 * update.fraction)
            once = _("Compiling, which happens only once after installing.") if update.compiling else ""
            message = update.message or _("Starting")
            ui.progressLabel.text = f"{message}\N{HORIZONTAL ELLIPSIS} {once}"

    def _question(self) -> object:
        return rois.snapshot(self._panel.output), self._panel.settings()

    def _cancel(self) -> None:
        self._panel.logic.cancel()
        self._panel.say([_("Cancelled. Nothing was changed.")])

    def _go_live(self, live: bool) -> None:
        self._panel.state.set_text("live", "on" if live else "")
        self._answered = self._answered or ()

    def _on_outcome(self, outcome: Outcome) -> None:
        panel = self._panel
        panel.state.set_node("output", outcome.segmentation)
        volumes = (_("{name}: {ml:.1f} mL").format(name=name, ml=ml) for name, ml in outcome.volumes_ml.items())
        panel.say([", ".join(volumes), *outcome.notes])
        panel.review.renew()

    def _travel(self, step: Callable[[Any], list[str]]) -> None:
        panel = self._panel
        panel.boxes.stop_drawing()
        panel.say(step(panel.output))
        if outcome := panel.outcome:
            panel.state.set_settings(outcome.run.settings)
        self.mark_answered()
        panel.review.renew()

    def _show_surface(self, shown: bool) -> None:
        output = self._panel.output
        if not shown:
            output.RemoveClosedSurfaceRepresentation()
            return
        output.CreateClosedSurfaceRepresentation()
        output.GetDisplayNode().SetVisibility3D(True)
        displays.centre_3d_views()
