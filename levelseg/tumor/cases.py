"""Labelled cases, prepared once and kept on disk, so that memory does not grow with their number."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.cases import TumorCase
from levelseg.io.images import read_volume, source_files
from levelseg.io.outputs import staged
from levelseg.io.segmentations import read_segmentation
from levelseg.progress import Progress
from levelseg.result import Segmentation
from levelseg.tumor.parts import RANK_OF_LABEL, rank_of_name
from levelseg.tumor.prepare import prepare
from levelseg.tumor.study import Study
from levelseg.version import __version__
from levelseg.volume import Volume

_MIN_SHARE_IN_BRAIN = 0.7


@dataclass(frozen=True)
class Case:
    """One case in a cache. `stem` is the common start of its files' paths."""

    name: str
    stem: Path
    sequences: tuple[str, ...]

    def study(self, spacing: int, sequences: Iterable[str] | None = None) -> Study:
        """Voxels of 1 or 2 mm; the paper preset keeps only the latter."""
        return Study.load(self.stem.with_suffix(f".{spacing}mm.npz"), sequences or self.sequences)

    def truth(self) -> tuple[Volume, bool]:
        """The ranks of the voxels of 1 mm, and whether they tell the parts apart."""
        with np.load(self.stem.with_suffix(".truth.npz")) as stored:
            return Volume(stored["ranks"], stored["affine"]), bool(stored["divided"])


def cache_case(
    name: str, found: TumorCase, sequences: Sequence[str], preset: str, cache: Path, progress: Progress
) -> Case:
    """Prepare a case unless `cache` holds it, and its files are unchanged."""
    assert found.seg
    sources = [found.seg, *(found.scans[sequence] for sequence in sequences)]
    files = [file.resolve() for source in sources for file in source_files(source)]
    state = __version__, preset, list(sequences), [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    case = Case(name, cache / hashlib.sha256(ascii(state).encode()).hexdigest()[:32], tuple(sequences))
    spacings = (2,) if preset == "paper" else (1, 2)
    paths = [case.stem.with_suffix(f".{part}.npz") for part in ("truth", *(f"{mm}mm" for mm in spacings))]
    if all(path.exists() for path in paths):
        return case

    scans = {sequence: read_volume(found.scans[sequence]) for sequence in sequences}
    ranks, divided = ranks_of(read_segmentation(found.seg))
    prepared = prepare(scans, progress, originals=preset == "paper")
    hosts = [s for s in sorted(scans, key=prepared.reference.__ne__) if _same_voxels(scans[s], ranks)]
    placed = prepared.from_input(ranks, hosts[0] if hosts else None, nearest=True)
    inside_ml = np.count_nonzero(placed.array[prepared.brain]) * placed.grid.voxel_ml
    if inside_ml < _MIN_SHARE_IN_BRAIN * np.count_nonzero(ranks.array) * ranks.grid.voxel_ml:
        raise LevelSegError("Much of the labelled tumour lies outside the brain. Check that seg belongs to the scans.")
    study = Study.from_prepared(prepared, preset)
    with staged() as stage:
        np.savez_compressed(stage(paths[0]), ranks=placed.array, affine=placed.affine, divided=divided)
        for spacing, path in zip(spacings, paths[1:], strict=True):
            study.at(spacing).save(stage(path))
    return case


def ranks_of(reference: Segmentation) -> tuple[Volume, bool]:
    """Each voxel's rank, and whether the labels tell parts apart. A single unnamed label is a plain mask."""
    labels = reference.labels.array
    used = [segment for segment in reference.segments if (labels == segment.label).any()]
    named = [rank_of_name(segment.name) for segment in used]
    if len(used) < 2:
        return reference.labels.with_array((labels != 0).astype(np.uint8)), False
    ranks = np.zeros(labels.shape, np.uint8)
    for segment, rank in zip(used, named, strict=True):
        if not (rank := rank or RANK_OF_LABEL.get(segment.label)):
            raise LevelSegError(
                f"The labels hold the value {segment.label}. "
                "Use 1 for necrosis, 2 for oedema and 3 or 4 for enhancing tumour, or a plain mask."
            )
        ranks[labels == segment.label] = rank
    return reference.labels.with_array(ranks), True


def _same_voxels(first: Volume, second: Volume) -> bool:
    return first.standard().grid.matches(second.standard().grid)
