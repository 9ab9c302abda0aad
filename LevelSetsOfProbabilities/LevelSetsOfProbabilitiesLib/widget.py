"""The panel of Level Sets of Probabilities."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from levelseg.box import Colour, role_of
from levelseg.errors import LevelSegError
from levelseg.settings.base import Settings
from levelseg.settings.boxes import BoxSettings
from levelseg.settings.fibers import FiberSettings
from LevelSegLib import nodes, rois
from LevelSegLib.client import Job
from LevelSegLib.history import Outcome
from LevelSegLib.nodes import Node
from LevelSegLib.panel.base import Panel
from LevelSegLib.panel.lists import ColourList
from LevelSegLib.panel.settings_form import SettingsForm

from .logic import LevelSetsOfProbabilitiesLogic, settings_class


class LevelSetsOfProbabilitiesWidget(Panel):
    def __init__(self, parent: Any = None, logic: LevelSetsOfProbabilitiesLogic | None = None) -> None:
        self._boxes_seen: set[tuple[str, str]] = set()
        super().__init__(parent, logic or LevelSetsOfProbabilitiesLogic())

    @property
    def volume(self) -> Node:
        return self.state.node("volume")

    @property
    def _names(self) -> list[str]:
        return list(self.logic.own(self.output).ids()) if self.output else []

    @property
    def _seeds(self) -> Node:
        return None if nodes.is_tensor(self.volume) else self.state.node("seeds")

    def setup_module(self) -> None:
        ui = self.ui
        self._segments = ColourList(ui.segmentList, editable=True)
        self.forms = {
            BoxSettings: SettingsForm(self, ui.boxSettingsArea, BoxSettings),
            FiberSettings: SettingsForm(self, ui.fiberSettingsArea, FiberSettings),
        }
        self.bind(ui.volumeSelector, "volume", self.volume_changed)
        self.bind(ui.seedsSelector, "seeds")
        self.review.add_map("probability", ui.probabilityButton)
        self.on(ui.demoButton, "clicked()", lambda: self.follow(self.logic.load_demo(), self._on_demo))
        self.on(ui.addSegmentButton, "clicked()", self._add_segment)
        self.on(ui.segmentNameEdit, "returnPressed()", lambda: ui.addSegmentButton.click())
        self.on(ui.removeSegmentButton, "clicked()", self._remove_segment)
        self.on(ui.segmentList, "itemChanged(QListWidgetItem*)", self._rename_segment)
        self.on(ui.passButton, "clicked()", self._one_more_pass)
        self.on(ui.energyButton, "clicked()", self._plot_energy)

    def missing_volume(self) -> str:
        return "" if self.volume else _("Choose a volume, or load the demo.")

    def missing(self) -> str:
        has_object = any(role_of(rois.name_of(roi)) == "object" for roi in rois.placed(self.output))
        return super().missing() or ("" if has_object or self._seeds else _("Draw an object box inside the structure."))

    def settings(self) -> Settings:
        return self.state.settings(settings_class(self.volume))

    def start(self) -> Job[Outcome]:
        watch = bool(self.state.text("watch"))
        return self.logic.start(
            self.volume, None, self.output, settings=self.settings(), seeds=self._seeds, watch=watch
        )

    def object_name(self) -> str:
        names = self._names
        return names[self.ui.segmentList.currentRow] if names else self.logic.add_segment(self.output)

    def colour_of(self, name: str) -> Colour | None:
        return self.logic.own(self.output).colour(name) if name in self._names else None

    def settle_module(self) -> None:
        if self.entered and self.volume is None:
            self._offer_shown_volume()
        if self.output is None:
            return
        own = self.logic.own(self.output)
        for name in self._names:
            if (shown := own.stored(name).GetName()) != name:
                with suppress(LevelSegError):  # Its boxes then keep the old name.
                    self.logic.rename_segment(self.output, name, shown)
        # A box that was adopted or renamed may need a segment; one that the user has deleted stays deleted.
        boxes = [(roi.GetID(), rois.name_of(roi)) for roi in rois.placed(self.output)]
        new, self._boxes_seen = [name for key, name in boxes if (key, name) not in self._boxes_seen], set(boxes)
        for name in new:
            if role_of(name) == "object" and name not in self._names:
                self.logic.add_segment(self.output, name)

    def refresh_module(self) -> None:
        ui, names, outcome = self.ui, self._names, self.outcome
        self._segments.show([(name, self.logic.own(self.output).colour(name)) for name in names])
        self.enable(ui.demoButton, self.missing_packages())
        self.enable(ui.addSegmentButton, self.missing_volume())
        self.enable(ui.removeSegmentButton, "" if names else _("There is no segment to remove."))
        self.enable(ui.passButton, self.missing() or self._missing_pass())
        no_energies = _("This run has no passes to plot.") if outcome else _("Press Apply first.")
        self.enable(ui.energyButton, "" if outcome and outcome.found.energies else no_energies)
        tensors = nodes.is_tensor(self.volume)
        ui.fiberSettingsArea.visible, ui.boxSettingsArea.visible = tensors, not tensors
        self.enable(ui.seedsSelector, _("Fibre bundles are found from boxes alone.") if tensors else "")
        for form in self.forms.values():
            form.refresh()

    def _offer_shown_volume(self) -> None:
        """A volume that the user has just loaded is the likely choice. Each is offered once."""
        view = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
        shown = view and view.GetNodeReference("backgroundVolume")
        if shown and shown.GetClassName() in self.ui.volumeSelector.nodeTypes and self.first_offer(shown):
            self.state.set_node("volume", shown)
            self.state.set_node("output", self.logic.segmentation_of(shown))

    def _missing_pass(self) -> str:
        settings = self.settings().resolved()
        if not isinstance(settings, BoxSettings):
            return _("Fibre bundles are found in one pass.")
        limits = BoxSettings.options()["passes"].range
        if limits and settings.passes >= limits[1]:
            return _("This is the last pass that is allowed.")
        return "" if self._names else _("Press Apply first.")

    def _one_more_pass(self) -> None:
        settings = self.state.settings(BoxSettings)
        self.state.set_settings(replace(settings, passes=settings.resolved().passes + 1))
        self.runs.apply()

    def _plot_energy(self) -> None:
        slicer.modules.plots.logic().ShowChartInLayout(self.logic.plot_energy(self.outcome))

    def _add_segment(self) -> None:
        self.logic.add_segment(self.ensure_output(), self.ui.segmentNameEdit.text)
        self.ui.segmentNameEdit.text = ""
        self.ui.segmentList.setFocus()  # Or the keys that draw boxes would be typed into the name.

    def _remove_segment(self) -> None:
        self.boxes.stop_drawing()
        self.say(self.logic.remove_segment(self.output, self._names[self.ui.segmentList.currentRow]))
        self.review.renew()

    def _rename_segment(self, item: Any) -> None:
        self.logic.rename_segment(self.output, self._names[self.ui.segmentList.row(item)], item.text())

    def _on_demo(self, demo: tuple[Node, Node]) -> None:
        self.state.set_node("volume", demo[0])
        self.volume_changed()
        slicer.modules.markups.logic().JumpSlicesToLocation(*rois.placed(demo[1])[0].GetCenterWorld(), False)
        self.say([_("The demo's boxes mark the white matter. Press Apply.")])
