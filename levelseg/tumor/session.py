"""Segment a brain tumour, and correct the result without repeating the work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from levelseg.box import Box, check_boxes
from levelseg.errors import LevelSegError
from levelseg.io.names import SEQUENCES
from levelseg.kernels.resample import resample
from levelseg.progress import Progress, Step, portion, silent
from levelseg.result import Result, Segmentation
from levelseg.settings.tumor import TumorSettings
from levelseg.tumor.belief import Belief
from levelseg.tumor.corrections import thickened
from levelseg.tumor.measures import measure_lesions
from levelseg.tumor.model import TumorModel, read_tumor_model, shipped_model
from levelseg.tumor.outline import Outliner, draw_labels
from levelseg.tumor.parts import PARTS, UNDIVIDED
from levelseg.tumor.prepare import Prepared, prepare
from levelseg.tumor.remarks import doubts_about, notes_about
from levelseg.tumor.study import WHOLE, Study
from levelseg.volume import Grid, Volume

_DEFAULTS = TumorSettings()


class TumorSession:
    """One patient's scans, keyed "t1", "t1c", "t2" and "flair". Preprocessing and probabilities are kept between runs.

    Results lie on the grid of T1c, or else of T1, FLAIR or T2. `reference` names another sequence, or is any image
    in the same world. Boxes are drawn in the result's world.
    """

    def __init__(self, scans: Mapping[str, Volume], reference: str | Volume | None = None) -> None:
        if isinstance(reference, str) and reference not in scans:
            raise LevelSegError(f"The reference '{reference}' is not among the scans. Choose from: {', '.join(scans)}.")
        self._scans, self._reference = dict(scans), reference
        self._prepared: Prepared | None = None
        self._outliner: tuple[object, Outliner] | None = None

    def segment(
        self,
        boxes: Sequence[Box] = (),
        settings: TumorSettings = _DEFAULTS,
        progress: Progress = silent,
        model: str | Path | None = None,
    ) -> Result:
        """`model` is a file from `train`, in place of the preset's shipped one."""
        path = shipped_model(settings.preset) if model is None else Path(model)
        loaded = read_tumor_model(path)
        self._check(loaded, settings)
        settings = replace(settings, preset=loaded.preset)

        if self._prepared is None or (loaded.preset == "paper" and not self._prepared.originals):
            self._prepared = prepare(self._scans, portion(progress, 0, 0.5), originals=loaded.preset == "paper")
            progress = portion(progress, 0.5, 1)
        prepared = self._prepared
        grid, to_output = self._output(prepared)
        check_boxes(boxes, grid)
        used = [name for name in loaded.sequences if name in self._scans]

        key = path.read_bytes(), settings.statistics
        if self._outliner is None or self._outliner[0] != key:
            study = Study.from_prepared(prepared, loaded.preset).only(used).moved(to_output)
            self._outliner = key, Outliner(study, loaded, settings.statistics, portion(progress, 0, 0.7))
            progress = portion(progress, 0.7, 1)
        outliner = self._outliner[1]
        thick = [thickened(box, grid) for box in boxes]
        belief, surfaces = outliner.outline(thick, settings.smoothing, portion(progress, 0, 0.9))
        progress(Step(0.9, "Measuring the result"))
        found = Segmentation(draw_labels(surfaces, grid, boxes), PARTS if outliner.regions > 1 else (UNDIVIDED,))

        shipped = path.samefile(shipped_model(loaded.preset))
        lesions = measure_lesions(found.labels)
        details = {
            "whole_ml": sum(lesion["volume_ml"] for lesion in lesions),
            **({"parts_ml": found.volumes_ml()} if outliner.regions > 1 else {}),
            "lesion_count": len(lesions),
            "lesions": lesions,
            "sequences": used,
            "model": {"name": path.name, "preset": loaded.preset, "shipped": shipped, "cases": loaded.cases},
            "preparation": dict(prepared.details),
        }
        progress(Step(1, "Done"))
        return Result(
            found.labels,
            found.segments,
            settings=settings.to_dict(),
            maps=_maps(outliner.study, belief, grid),
            notes=notes_about(loaded, list(self._scans), shipped=shipped, found=bool(lesions)),
            doubts=(*prepared.doubts, *doubts_about(outliner.study, belief)),
            details=details,
        )

    def _check(self, model: TumorModel, settings: TumorSettings) -> None:
        if settings.preset == "paper" and model.preset != "paper":
            raise LevelSegError("The model was not trained with the paper preset. Leave out the preset or the model.")
        if settings.statistics != "logistic" and model.preset != "paper":
            raise LevelSegError(f"The statistics '{settings.statistics}' belong to the paper preset. Choose that too.")
        if self._scans.keys() & set(SEQUENCES) and not self._scans.keys() & set(model.sequences):
            raise LevelSegError(f"The model knows only {', '.join(model.sequences)}. Give at least one of those.")

    def _output(self, prepared: Prepared) -> tuple[Grid, np.ndarray]:
        """The result's grid, and the rigid matrix from the prepared world to the result's."""
        if isinstance(self._reference, Volume):
            if not _brain_on(self._reference.grid, prepared):
                raise LevelSegError("The reference image shows none of the brain. Register it to the scans first.")
            return self._reference.grid, np.eye(4)
        name = self._reference or prepared.reference
        return self._scans[name].grid, prepared.transforms[name]


def segment_tumor(
    scans: Mapping[str, Volume],
    boxes: Sequence[Box] = (),
    settings: TumorSettings = _DEFAULTS,
    progress: Progress = silent,
    model: str | Path | None = None,
    reference: str | Volume | None = None,
) -> Result:
    """One run of a `TumorSession`."""
    return TumorSession(scans, reference).segment(boxes, settings, progress, model)


def _brain_on(grid: Grid, prepared: Prepared) -> bool:
    indices = grid.to_index(prepared.grid.to_world(4 * np.argwhere(prepared.brain[::4, ::4, ::4])))
    reach = 0.5 + 2 / grid.spacing
    return bool(((indices > -reach) & (indices < np.array(grid.shape) - 1 + reach)).all(axis=1).any())


def _maps(study: Study, belief: Belief, grid: Grid) -> dict[str, Callable[[], Volume]]:
    def brain_mask() -> Volume:
        return resample(Volume(study.brain.astype(np.uint8), study.grid.affine), grid, nearest=True)

    return {
        "probability": partial(resample, belief.region(WHOLE), grid),
        "brain_mask": brain_mask,
        "atlas": partial(resample, study.atlas["t1"], study.grid, fill=None),
        **{name: partial(Volume, scan, study.grid.affine) for name, scan in study.sequences.items()},
    }
