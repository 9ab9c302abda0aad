"""How well a segmentation agrees with a reference.

A surface is the voxels of a mask that have a face on its outside, and distances run between voxel centres. The
percentile and the mean pool the distances of both surfaces, as MedPy does.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.result import Segment, Segmentation
from levelseg.volume import Grid, Volume, bounds

_PLACEHOLDER = re.compile(r"(label|segment)[ _]?\d+")
# A distance map costs about as much for this many voxels as a search tree for one point.
_VOXELS_PER_POINT = 100
_SMALL_MAP = 2**22
_SPREAD = 2


@dataclass(frozen=True)
class Score:
    """One segment against its reference. A label is None if that side lacks it, or if several are joined.

    Distances are None if just one side is empty. Two empty sides agree perfectly.
    """

    name: str
    label: int | None
    reference_label: int | None
    dice: float
    jaccard: float
    hausdorff_mm: float | None
    hausdorff95_mm: float | None
    mean_distance_mm: float | None
    volume_ml: float
    reference_volume_ml: float


def compare(result: Segmentation, reference: Segmentation) -> list[Score]:
    """A score for each segment of either side and, unless there is just one, a last one for "All labels" joined.

    Segments pair by name if both sides have real names, and otherwise by label value. The two may lie on different
    grids of one world; overlap and distances are then measured on the finer, extended as far as needed.
    """
    ours, theirs = _cropped(result.labels), _cropped(reference.labels)
    # The margin keeps rounding in headers from choosing between two grids that are meant to be the same.
    lattice = (ours if ours.grid.voxel_ml < 0.999 * theirs.grid.voxel_ml else theirs).grid
    scores = []
    for name, own, other in _rows(result.segments, reference.segments):
        masks = _mask(ours, own), _mask(theirs, other)
        label, reference_label = (values[0] if len(values) == 1 else None for values in (own, other))
        volumes = (int(np.count_nonzero(mask.array)) * mask.grid.voxel_ml for mask in masks)
        scores.append(Score(name, label, reference_label, *_agreement(*masks, lattice), *volumes))
    return scores


def surface_distances(result: Segmentation, reference: Segmentation, label: int | None = None) -> Volume:
    """A float32 map, on a crop of the result's grid, from which a viewer colours the result's surface.

    Surface voxels hold their distance in millimetres from the reference's surface. The values spread two voxels, so
    that a mesh's vertices can sample them; beyond that, and where the reference is empty, the map is NaN. With
    `label` it is that segment against its partner, otherwise all segments joined.
    """
    own, other = _labels(result.segments), _labels(reference.segments)
    if label is not None:
        rows = _rows(result.segments, reference.segments)
        own, other = next(((own, other) for _, own, other in rows if own == [label]), ([], []))
    mask, partner = _mask(result.labels, own), _mask(reference.labels, other)
    affine = mask.affine.copy()
    affine[:3, 3] = mask.grid.to_world([-_SPREAD] * 3)
    weights = Volume(np.zeros(np.add(mask.shape, 2 * _SPREAD), np.float32), affine)
    voxels, targets = _surface(mask.array) + _SPREAD, _on_lattice(partner, weights.grid).surface
    distances = np.full_like(weights.array, np.nan)
    if len(targets):
        where, values, sums = tuple(voxels.T), _nearest(voxels, targets, weights.grid), np.zeros_like(distances)
        weights.array[where], sums[where] = 1, values
        near = gaussian(weights.array, _SPREAD / 3)
        np.divide(gaussian(sums, _SPREAD / 3), near, out=distances, where=near > 0)
        distances[where] = values
    return weights.with_array(distances)


def _labels(segments: Collection[Segment]) -> list[int]:
    return [segment.label for segment in segments]


def _key(segment: Segment) -> str:
    return " ".join(segment.name.casefold().replace("_", " ").split())


def _is_named(segment: Segment) -> bool:
    return not _PLACEHOLDER.fullmatch(_key(segment))


def _rows(ours: Collection[Segment], theirs: Collection[Segment]) -> list[tuple[str, list[int], list[int]]]:
    """Each row's name, and the labels that it joins on either side."""
    everything = _labels(ours), _labels(theirs)
    for side in (ours, theirs):
        # An undivided tumour has the oedema's value, but stands for all parts.
        if [_key(segment) for segment in side] == ["whole tumour"]:
            return [("Whole tumour", *everything)]
    rows = [
        (next((s.name for s in (*own, *other) if _is_named(s)), (own or other)[0].name), _labels(own), _labels(other))
        for own, other in _partners(ours, theirs)
    ]
    return rows if len(rows) == 1 else [*rows, ("All labels", *everything)]


def _partners(ours: Collection[Segment], theirs: Collection[Segment]) -> list[tuple[list[Segment], list[Segment]]]:
    by_name = all(any(map(_is_named, side)) for side in (ours, theirs))
    groups: dict[str | int, tuple[list[Segment], list[Segment]]] = {}
    for index, (side, opposite) in enumerate(((ours, theirs), (theirs, ours))):
        # BraTS numbered enhancing tumour 4 until 2023.
        renumbered = 3 not in _labels(side) and any(s.label == 3 and _key(s).startswith("enhancing") for s in opposite)
        for segment in side:
            value = 3 if renumbered and segment.label == 4 else segment.label
            groups.setdefault(_key(segment) if by_name else value, ([], []))[index].append(segment)
    return list(groups.values())


def _cropped(volume: Volume) -> Volume:
    return volume.crop(bounds(volume.array) or np.s_[:1, :1, :1])


def _mask(labels: Volume, values: list[int]) -> Volume:
    inside = np.zeros_like(labels.array, bool)
    for value in values:
        inside |= labels.array == value
    return _cropped(labels.with_array(inside))


@dataclass(frozen=True, eq=False)
class _Patch:
    """A mask whose first voxel has the index `corner` on a lattice without bounds."""

    mask: np.ndarray
    corner: np.ndarray

    @property
    def surface(self) -> np.ndarray:
        return _surface(self.mask) + self.corner

    def between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self.mask[tuple(map(slice, low - self.corner, high - self.corner))]


def _on_lattice(mask: Volume, lattice: Grid) -> _Patch:
    corners = lattice.to_index(mask.grid.to_world(np.array(list(np.ndindex(2, 2, 2))) * mask.shape - 0.5))
    low, high = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int) + 1
    affine = lattice.affine.copy()
    affine[:3, 3] = lattice.to_world(low)
    return _Patch(resample(mask, Grid(tuple((high - low).tolist()), affine), nearest=True).array, low)


def _agreement(
    ours: Volume, theirs: Volume, lattice: Grid
) -> tuple[float, float, float | None, float | None, float | None]:
    """Dice, Jaccard, and the greatest, 95th-percentile and mean distance between the surfaces."""
    first, second = _on_lattice(ours, lattice), _on_lattice(theirs, lattice)
    sizes = [int(np.count_nonzero(patch.mask)) for patch in (first, second)]
    if not all(sizes):
        return (0.0, 0.0, None, None, None) if any(sizes) else (1.0, 1.0, 0.0, 0.0, 0.0)
    low = np.maximum(first.corner, second.corner)
    high = np.minimum(first.corner + first.mask.shape, second.corner + second.mask.shape)
    shared = int(np.count_nonzero(first.between(low, high) & second.between(low, high))) if all(low < high) else 0
    own, other = first.surface, second.surface
    distances = np.concatenate([_nearest(own, other, lattice), _nearest(other, own, lattice)], dtype=float)
    overlaps = 2 * shared / sum(sizes), shared / (sum(sizes) - shared)
    return *overlaps, float(distances.max()), float(np.percentile(distances, 95)), float(distances.mean())


def _surface(mask: np.ndarray) -> np.ndarray:
    """The indices of the surface voxels, one to a row."""
    surface = mask.copy()
    enclosed = np.ones_like(surface[1:-1, 1:-1, 1:-1])
    for axis in range(3):
        for side in (slice(None, -2), slice(2, None)):
            enclosed &= mask[tuple(side if a == axis else slice(1, -1) for a in range(3))]
    surface[1:-1, 1:-1, 1:-1] &= ~enclosed
    return np.column_stack(np.unravel_index(np.flatnonzero(surface), mask.shape))


def _nearest(voxels: np.ndarray, targets: np.ndarray, lattice: Grid) -> np.ndarray:
    """Millimetres from each voxel to the nearest target, both as indices of the lattice."""
    both = np.concatenate([voxels, targets]).T.copy()
    low, shape = both.min(axis=1), np.ptp(both, axis=1) + 1
    axes = lattice.affine[:3, :3] / lattice.spacing
    compact = shape.prod(dtype=float) < _SMALL_MAP + _VOXELS_PER_POINT * both.shape[1]
    if compact and np.allclose(axes.T @ axes, np.eye(3), atol=1e-4):
        marked = np.zeros(shape, bool)
        marked[tuple((targets - low).T)] = True
        return distance_to(marked, lattice.spacing)[tuple((voxels - low).T)]
    from scipy.spatial import KDTree  # Slow to import, and needed only for scattered pieces and tilted scans.

    return KDTree(lattice.to_world(targets), compact_nodes=False).query(lattice.to_world(voxels))[0]
