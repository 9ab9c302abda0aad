"""Which planes to show, and a volume's values on them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from levelseg.result import Segmentation
from levelseg.volume import Grid, Volume, bounds

PIXELS = 400
_MOST_PLACES = 6
_LEAST_SHARE_OF_IMAGE = 0.4
_FIELD_PER_OBJECT = 2.5
# Axes of a standard grid, which run superior, posterior and left: name, across, up, its sign, right, and the letters
# at the left, right, top and bottom. As radiologists read them, the patient's right is on the left.
_PLANES = (("Axial", 0, 1, -1, 2, "RLAP"), ("Coronal", 1, 0, 1, 2, "RLSI"), ("Sagittal", 2, 0, 1, 1, "APSI"))


@dataclass(frozen=True, eq=False)
class Plane:
    """A square of pixels in the world. `sides` holds the letters of its left, right, top and bottom."""

    name: str
    points: np.ndarray
    sides: str
    width_mm: float

    def sample(self, volume: Volume, smooth: bool = False) -> np.ndarray:
        """Float32 values, with channels last if there are several, and NaN beyond the volume."""
        indices = np.moveaxis(volume.grid.to_index(self.points), -1, 0)
        array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
        channels = np.moveaxis(array.reshape(*volume.shape, -1), 3, 0)[:3]
        values = np.stack(
            [ndimage.map_coordinates(one, indices, np.float32, int(smooth), "nearest") for one in channels], axis=-1
        )
        lengths = np.reshape(volume.shape, (3, 1, 1))
        values[((indices < -0.5) | (indices > lengths - 0.5)).any(axis=0)] = np.nan
        return values if volume.channels == 3 else values[..., 0]


@dataclass(frozen=True, eq=False)
class Place:
    """Something to look at: a voxel of a standard grid, and the window of the object that it lies in."""

    name: str
    grid: Grid
    voxel: np.ndarray
    window: tuple[slice, ...]

    def planes(self) -> list[Plane]:
        """The grid's own planes through the voxel, all at one scale. A single slice has one."""
        shape, spacing = np.array(self.grid.shape), self.grid.spacing
        low, high = np.array([(part.start, part.stop) for part in self.window]).T
        whole = (shape * spacing).max()
        width = np.clip(_FIELD_PER_OBJECT * ((high - low) * spacing).max(), _LEAST_SHARE_OF_IMAGE * whole, whole)
        half = np.minimum(width / spacing, shape) / 2
        middle = np.clip((low + high) / 2, half, shape - half) - 0.5
        offsets = (np.arange(PIXELS) + 0.5) * width / PIXELS - width / 2
        planes = []
        for name, across, up, sign, right, sides in _PLANES:
            if min(shape[up], shape[right]) > 1 or across == shape.argmin():
                indices = np.empty((PIXELS, PIXELS, 3))
                indices[..., across] = self.voxel[across]
                indices[..., up] = middle[up] - sign * offsets[:, None] / spacing[up]
                indices[..., right] = middle[right] + offsets / spacing[right]
                planes.append(Plane(name, self.grid.to_world(indices), sides, width))
        return planes


def places(segmentation: Segmentation, by_piece: bool) -> list[Place]:
    """Each segment or, `by_piece`, each connected piece of them all, the largest first; else the image's middle."""
    labels = segmentation.labels.standard()
    window = bounds(labels.array)
    if window is None:
        return [Place("", labels.grid, np.array(labels.shape) // 2, tuple(slice(0, n) for n in labels.shape))]
    array, corner = labels.array[window], np.array([part.start for part in window])
    if by_piece:
        array = ndimage.label(array, np.ones((3, 3, 3)))[0]
    values, sizes = np.unique(array[array > 0], return_counts=True)
    names = {} if by_piece else {segment.label: segment.name for segment in segmentation.segments}
    found = []
    for value in values[np.argsort(-sizes, kind="stable")[:_MOST_PLACES]]:
        mask = array == value
        own = tuple(slice(p.start + c, p.stop + c) for p, c in zip(bounds(mask) or (), corner, strict=True))
        found.append(Place(names.get(value, ""), labels.grid, corner + _widest_voxel(mask), own))
    return found


def _widest_voxel(mask: np.ndarray) -> np.ndarray:
    """The voxel of the mask whose three planes together show the most of it. Ties go to the middle one."""
    areas = [np.count_nonzero(mask, axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    axial = _middle_best(areas[0])
    shown = mask[axial] * np.add.outer(areas[1], areas[2])
    row = _middle_best(shown.max(axis=1))
    return np.array([axial, row, _middle_best(shown[row])])


def _middle_best(values: np.ndarray) -> int:
    best = np.flatnonzero(values == values.max())
    return int(best[len(best) // 2])
