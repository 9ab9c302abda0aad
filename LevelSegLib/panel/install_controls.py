"""The offer to install the worker's packages, shown until they are there."""

from pathlib import Path
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from LevelSegLib.application import consents_to_install

if TYPE_CHECKING:
    from LevelSegLib.panel.base import Panel


class InstallControls:
    def __init__(self, panel: "Panel") -> None:
        self._panel = panel
        panel.on(panel.ui.installButton, "clicked()", self._install)

    def refresh(self) -> None:
        ui, worker = self._panel.ui, self._panel.logic.worker
        ui.installArea.visible = not worker.installed
        self._panel.enable(ui.installButton, _("The packages are being installed.") if worker.busy else "")

    def _install(self) -> None:
        panel, folder = self._panel, self._panel.ui.wheelsPath.currentPath
        wheels, packages = Path(folder) if folder else None, panel.logic.worker.packages
        if packages and consents_to_install(packages, wheels):
            panel.follow(panel.logic.install(wheels), self._on_installed)

    def _on_installed(self, value: None) -> None:
        self._panel.say([_("The packages are installed.")])
        self._panel.logic.worker.warm(self._panel.logic.kind)
