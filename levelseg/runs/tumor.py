"""Tumour segmentation and preprocessing, as files describe them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from levelseg.box import check_boxes
from levelseg.errors import LevelSegError
from levelseg.io.cases import TumorCase, find_case
from levelseg.io.images import Source, dicom_series, read_volume, write_volume
from levelseg.io.markups import read_boxes
from levelseg.io.names import SEQUENCES
from levelseg.io.outputs import check_outputs, staged
from levelseg.progress import Step, portion
from levelseg.runs.run import Loaded, Watcher, files_of, output_folder
from levelseg.settings.tumor import TumorSettings
from levelseg.volume import Volume

_ATLAS_LAYERS = ("t1", "t2", "gm", "wm", "csf")


@dataclass(frozen=True)
class Scans:
    """A patient's sequences: those `named` one by one, and the others from a case `folder` or DICOM study.

    `series` and `frames` hold the user's choices by sequence.
    """

    folder: Path | None = None
    named: Mapping[str, Path] = field(default_factory=dict)
    series: Mapping[str, int] = field(default_factory=dict)
    frames: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def case(self) -> TumorCase:
        if self.folder and self.folder.is_file():
            raise LevelSegError(f"'{self.folder}' is a file. Say which sequence it is: --t1, --t1c, --t2 or --flair.")
        chosen = {name: n for name, n in self.series.items() if name in SEQUENCES} | dict.fromkeys(self.named, 0)
        found = find_case(self.folder, chosen) if self.folder else TumorCase({})
        named = {name: self.source(name, path) for name, path in self.named.items() if self.series.get(name) != 0}
        scans = found.scans | named
        if not scans:
            raise LevelSegError("There is no scan. Give a case folder, or any of --t1, --t1c, --t2 and --flair.")
        for name in SEQUENCES:
            if name not in scans and (self.series.get(name) or name in self.frames):
                raise LevelSegError(f"A series or frame is chosen for {name}, but there is no {name}. Give --{name}.")
        return TumorCase(scans, found.seg, found.notes)

    def source(self, name: str, path: Path) -> Source:
        return dicom_series(path, self.series.get(name) or None) or path

    def read(self) -> dict[str, Volume]:
        return {name: read_volume(source, frame=self.frames.get(name)) for name, source in self.case.scans.items()}

    def notes(self) -> Sequence[str]:
        return [*self.case.notes, f"Sequences: {', '.join(self.case.scans)}"]


@dataclass(frozen=True)
class TumorJob:
    """`reference` names the sequence, or the image, on whose grid the result lies."""

    name: ClassVar[str] = "tumor"
    scans: Scans
    settings: TumorSettings = field(default_factory=TumorSettings)
    model: Path | None = None
    boxes: Sequence[Path] = ()
    reference: str | Path | None = None

    def files(self) -> list[Path]:
        grid = self.reference if isinstance(self.reference, Path) else None
        case = self.scans.case
        return files_of(*case.scans.values(), case.seg, *self.boxes, self.model, grid)

    def load(self) -> Loaded:
        sources = self.scans.case.scans
        if isinstance(self.reference, str) and self.reference not in sources:
            raise LevelSegError(f"The reference {self.reference} is not among the scans: {', '.join(sources)}.")
        boxes = read_boxes(*self.boxes) if self.boxes else []
        scans = self.scans.read()
        from levelseg.tumor.prepare import REFERENCE_ORDER
        from levelseg.tumor.session import segment_tumor

        reference: str | Volume
        if isinstance(self.reference, Path):
            source = self.scans.source("reference", self.reference)
            image = reference = read_volume(source, frame=self.scans.frames.get("reference"))
        else:
            reference = self.reference or next(name for name in REFERENCE_ORDER if name in scans)
            source, image = sources[reference], scans[reference]
        check_boxes(boxes, image.grid)  # The job does so too, but only after the preprocessing.
        return Loaded(
            lambda progress: segment_tumor(scans, boxes, self.settings, progress, self.model, reference),
            image,
            source,
            boxes,
            self.scans.notes(),
            self.scans.frames.get(reference if isinstance(reference, str) else "reference"),
        )


def write_prepared(scans: Scans, folder: Path, watcher: Watcher) -> Sequence[str]:
    """Write a case folder of aligned sequences, with the brain mask and the atlas. Returns reasons for doubt."""
    sources = scans.case.scans
    for name in SEQUENCES:
        if name not in sources and (stale := folder / f"{name}.nii.gz").exists():
            raise LevelSegError(f"'{stale}' would pass for a scan of this patient. Move it, or choose another folder.")
    # In a folder of its own, the atlas's T1 cannot be taken for the patient's.
    paths = {name: folder / f"{name}.nii.gz" for name in (*sources, "brain_mask")}
    paths |= {f"atlas_{name}": folder / "atlas" / f"{name}.nii.gz" for name in _ATLAS_LAYERS}
    with output_folder(folder / "atlas"):
        check_outputs([(path, None) for path in paths.values()], files_of(*sources.values()))
        volumes = scans.read()
        from levelseg.kernels.runtime import stopwatch
        from levelseg.tumor.prepare import prepare

        watcher.loaded(scans.notes(), ())
        with stopwatch(watcher.compiling), staged() as stage:
            prepared = prepare(volumes, portion(watcher.progress, 0, 0.9))
            for name, volume in prepared.volumes().items():
                watcher.progress(Step(0.9, "Writing"))
                write_volume(stage(paths[name]), volume)
    return prepared.doubts
