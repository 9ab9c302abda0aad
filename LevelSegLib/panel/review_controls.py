"""Overlays, watching the surface evolve, and comparison with a reference."""

from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from LevelSegLib import displays

if TYPE_CHECKING:
    from LevelSegLib.panel.base import Panel


class ReviewControls:
    def __init__(self, panel: "Panel") -> None:
        self._panel, ui = panel, panel.ui
        self._maps: dict[str, Any] = {}
        panel.bind(ui.referenceSelector, "reference", lambda: self._compare(False))
        panel.on(ui.compareButton, "clicked(bool)", lambda shown: self._compare(shown, centre=True))
        panel.on(ui.watchCheckBox, "clicked(bool)", lambda on: panel.state.set_text("watch", "on" if on else ""))

    def add_map(self, name: str, button: Any) -> None:
        """Let a checkable button show and hide one of a run's maps."""
        self._maps[name] = button
        self._panel.on(button, "clicked(bool)", lambda shown: self._show_map(name, shown))

    def renew(self) -> None:
        """The segments have changed, so what is shown about them must too."""
        for name in self._maps:
            if self._is_shown(name):
                self._show_map(name, not self._missing_map(name))
        if self._is_shown("scores"):
            self._compare(False)
            if self._panel.outcome and any(self._panel.outcome.volumes_ml.values()) and not self._missing_reference():
                self._compare(True)

    def refresh(self) -> None:
        panel, ui = self._panel, self._panel.ui
        for name, button in [*self._maps.items(), ("scores", ui.compareButton)]:
            button.checked = self._is_shown(name) or panel.logic.is_making(name)
            missing = self._missing_reference() if name == "scores" else self._missing_map(name)
            panel.enable(button, "" if button.checked else missing)
        ui.watchCheckBox.checked = bool(panel.state.text("watch"))
        panel.show_table(ui.scoresTable, displays.companion(panel.output, "scores"))

    def _is_shown(self, name: str) -> bool:
        return displays.companion(self._panel.output, name) is not None

    def _missing_map(self, name: str) -> str:
        outcome = self._panel.outcome
        return "" if outcome and name in outcome.found.maps else _("Press Apply first.")

    def _missing_reference(self) -> str:
        if self._panel.output is None:
            return _("Press Apply first.")
        return "" if self._panel.state.node("reference") else _("Choose a reference segmentation.")

    def _show_map(self, name: str, shown: bool) -> None:
        panel = self._panel
        if shown and panel.outcome:
            panel.follow(panel.logic.show_map(panel.outcome, name))
        else:
            panel.logic.hide(panel.output, name)

    def _compare(self, shown: bool, centre: bool = False) -> None:
        panel = self._panel
        if shown:
            job = panel.logic.compare(panel.output, panel.state.node("reference"))
            panel.follow(job, lambda scores: displays.centre_3d_views() if centre else None)
        else:
            panel.logic.hide(panel.output, "scores")
