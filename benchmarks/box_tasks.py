"""The box tasks of a data folder, and Slicer's Grow from seeds as the peer on them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from levelseg.box import Box
from levelseg.io.images import read_volume
from levelseg.io.markups import read_boxes
from levelseg.marks import Marks
from levelseg.volume import Volume, bounds, lengths


@dataclass(frozen=True, eq=False)
class Task:
    """A real task's `folder` holds the image, its labels, `targets.json`, and the boxes as `<name>.mrk.json`."""

    image: Volume
    boxes: Sequence[Box]
    truth: np.ndarray
    folder: Path = Path()
    name: str = ""

    @property
    def title(self) -> str:
        return f"{self.folder.name}/{self.name}"


def box_tasks(data: Path, only: str = "*") -> Iterator[Task]:
    for folder in sorted(path.parent for path in data.glob(f"{only}/targets.json")):
        image, labels = (read_volume(next(folder.glob(pattern))) for pattern in ("image.*", "labels.n*"))
        for name, values in sorted(json.loads((folder / "targets.json").read_text(encoding="utf-8")).items()):
            yield Task(image, read_boxes(folder / f"{name}.mrk.json"), np.isin(labels.array, values), folder, name)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * int(np.count_nonzero(first & second)) / int(np.count_nonzero(first) + np.count_nonzero(second))


def seeds_for_peer(marks: Marks) -> np.ndarray:
    """1 for the object and 2 for the background.

    Grow from seeds needs a background. It gets a shell around the limit or, with nothing else, around a window of
    three times the marks' extent.
    """
    painted = marks.paint()
    seeds = (painted > 0) + np.uint8(2) * (painted < 0)
    if marks.limit or seeds.max() < 2:
        inner = marks.limit or bounds(seeds, lengths(marks.extent) + 3) or marks.grid.whole
        framed = np.zeros_like(seeds)
        framed[inner] = 1
        framed[bounds(framed, 1)] = 2
        framed[inner] = seeds[inner]
        return framed
    return np.asarray(seeds)


def grow_from_seeds(image: Volume, seeds: np.ndarray) -> np.ndarray:
    """ITK's FastGrowCut in the window that the Segment Editor's effect uses at first."""
    import itk

    window = bounds(seeds, np.maximum((lengths(bounds(seeds) or ()) - 1) // 10, 3))
    voxels = image.array[window].astype(np.float32)
    arrays = voxels.mean(axis=3) if voxels.ndim == 4 else voxels, np.ascontiguousarray(seeds[window])
    intensities, labels = map(itk.image_from_array, arrays)
    method = itk.FastGrowCut[type(intensities), type(labels)].New(Input=intensities, SeedImage=labels)
    method.Update()
    found = np.zeros(image.shape, bool)
    found[window] = itk.array_view_from_image(method.GetOutput()) == 1
    return found
