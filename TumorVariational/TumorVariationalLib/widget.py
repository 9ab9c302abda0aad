"""The panel of Tumor Variational."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate

from levelseg.box import Colour
from levelseg.io.names import SEQUENCES
from levelseg.settings.tumor import SHIPPED_MODEL_NOTE, TrainSettings, TumorSettings
from levelseg.tumor.parts import PARTS, UNDIVIDED
from LevelSegLib import rois
from LevelSegLib.client import Job
from LevelSegLib.history import Outcome
from LevelSegLib.nodes import Node
from LevelSegLib.panel.base import Panel
from LevelSegLib.panel.settings_form import SettingsForm

from .logic import TumorVariationalLogic, leading_scan
from .prefill import guess_scans

_BOX_KINDS = (UNDIVIDED, *PARTS)


class TumorVariationalWidget(Panel):
    def __init__(self, parent: Any = None, logic: TumorVariationalLogic | None = None) -> None:
        self._leader: Node = None
        super().__init__(parent, logic or TumorVariationalLogic())

    @property
    def scans(self) -> dict[str, Node]:
        return {name: self.state.node(name) for name in SEQUENCES if self.state.node(name)}

    @property
    def volume(self) -> Node:
        return leading_scan(self.scans) and (self.state.node("grid") or leading_scan(self.scans))

    def setup_module(self) -> None:
        ui = self.ui
        ui.noteLabel.text = translate("LevelSeg", SHIPPED_MODEL_NOTE)
        ui.partComboBox.addItems([translate("LevelSeg", kind.name) for kind in _BOX_KINDS])
        self.forms = {
            TumorSettings: SettingsForm(self, ui.settingsArea, TumorSettings),
            TrainSettings: SettingsForm(self, ui.trainSettingsArea, TrainSettings),
        }
        for role in (*SEQUENCES, "grid"):
            self.bind(getattr(ui, f"{role}Selector"), role, self._on_scans)
        for name, button in {
            "brain_mask": ui.maskButton,
            "atlas": ui.atlasButton,
            "probability": ui.probabilityButton,
        }.items():
            self.review.add_map(name, button)
        self.on(ui.modelPath, "currentPathChanged(QString)", lambda path: self.state.set_text("model", path))
        for path in (ui.casesPath, ui.newModelPath):
            self.on(path, "currentPathChanged(QString)", lambda path: None)
        self.on(ui.trainButton, "clicked()", self._train)
        self.on(ui.demoButton, "clicked()", lambda: self.follow(self.logic.load_demo(), self._on_demo))

    def missing_volume(self) -> str:
        return "" if self.scans else _("Choose at least one sequence, or load the demo.")

    def settings(self) -> TumorSettings:
        return self.state.settings(TumorSettings)

    def start(self) -> Job[Outcome]:
        state, first = self.state, self.outcome is None and not rois.placed(self.output)
        options = {"model": state.text("model"), "reference": state.node("grid"), "watch": bool(state.text("watch"))}
        job = self.logic.start(self.scans, None, self.output, settings=self.settings(), **options)
        if first:
            job.on_done(_jump_to_lesion)
        return job

    def say(self, lines: Iterable[str], is_error: bool = False) -> None:
        """The note on the shipped model stands at the top already."""
        super().say((line for line in lines if line != SHIPPED_MODEL_NOTE), is_error)

    def object_name(self) -> str:
        return _BOX_KINDS[self.ui.partComboBox.currentIndex].name

    def colour_of(self, name: str) -> Colour | None:
        return next((kind.colour for kind in _BOX_KINDS if kind.name == name), None)

    def settle_module(self) -> None:
        if not self.entered:
            return
        volumes = [
            n
            for n in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
            if n.GetClassName() == "vtkMRMLScalarVolumeNode"
        ]
        new = [volume for volume in volumes if volume.GetImageData() and self.first_offer(volume)]
        # Once there is a result, a volume that is loaded later may well be another patient's.
        if self.output is None and (guesses := guess_scans(new, self.scans)):
            for sequence, volume in guesses.items():
                self.state.set_node(sequence, volume)
            self._on_scans()

    def refresh_module(self) -> None:
        ui = self.ui
        self._leader = self.volume
        self.enable(ui.demoButton, self.missing_packages())
        self.enable(ui.trainButton, self.missing_packages() or self._missing_for_training())
        self.show_table(ui.measuresTable, self.logic.table(self.output))
        if ui.modelPath.currentPath != self.state.text("model"):
            ui.modelPath.currentPath = self.state.text("model")
        for form in self.forms.values():
            form.refresh()

    def _on_scans(self) -> None:
        self.logic.cancel_runs()
        if self.volume is not self._leader:
            self.volume_changed()

    def _missing_for_training(self) -> str:
        if not self.ui.casesPath.currentPath:
            return _("Choose the folder of cases.")
        if not self.ui.newModelPath.currentPath:
            return _("Choose where to save the new model.")
        return _("A model is being trained.") if self.logic.is_training else ""

    def _train(self) -> None:
        output = Path(self.ui.newModelPath.currentPath)
        if output.exists() and not slicer.util.confirmOkCancelDisplay(_("Replace '{path}'?").format(path=output)):
            return
        job = self.logic.train(self.ui.casesPath.currentPath, output, self.state.settings(TrainSettings))
        self.follow(job, lambda scores: self._on_trained(output, scores))

    def _on_trained(self, output: Path, scores: dict[str, Any]) -> None:
        self.state.set_text("model", str(output))
        lines = [_("Trained on {count} cases. Apply now uses the new model.").format(count=scores["cases"])]
        if scores["scores"]:
            lines.append(_("Whole-tumour Dice on cases left out: {dice:.3f}").format(dice=scores["mean"]["whole"]))
        self.say([*lines, *scores["notes"]])

    def _on_demo(self, demo: tuple[dict[str, Node], Node]) -> None:
        for role, node in {**demo[0], "grid": None, "reference": demo[1]}.items():
            self.state.set_node(role, node)
        self.volume_changed()
        self.say([_("The demo is the atlas with a synthetic lesion. Press Apply.")])


def _jump_to_lesion(job: Job[Outcome]) -> None:
    if job.value and (lesions := job.value.found.details["lesions"]):
        slicer.modules.markups.logic().JumpSlicesToLocation(*lesions[0]["centre_ras"], False)
