"""One input, cleaned of its file's habits, with the small copies that registration reads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.kernels.components import keep_touching
from levelseg.kernels.denoise import denoise
from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import shrink
from levelseg.tumor.preprocessing.landmarks import Level
from levelseg.volume import Volume, bounds

TITLES = {"t1": "T1", "t1c": "T1c", "t2": "T2", "flair": "FLAIR"}
EXTENT_MM = (50.0, 1000.0)
MAX_SLICE_MM = 12.0
# A brain scaled up to a template's size fills 1,900 mL; an adult's head down to the skull base, 2,800.
_LARGEST_BRAIN_ML = 2400
_MARGIN_MM = 24


@dataclass(frozen=True, eq=False)
class Scan:
    """`volume` is finite float32 in standard axis order, with empty space at 0 and typical tissue near 1.

    `masked` says that all but a brain-sized part of it is exactly empty, as after skull removal. `unseen` marks the
    voxels of `small` that are empty although the brain goes on there; registration leaves them out.
    """

    name: str
    volume: Volume
    masked: bool
    unseen: np.ndarray | None = None

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @cached_property
    def small(self) -> Volume:
        """Denoised, with voxels of about 2 mm or the slices' thickness."""
        small = _shrink_to(self.volume, 2.0)
        tissue = small.array[::2, ::2]
        steps = np.abs(np.diff(tissue, axis=2))[tissue[..., 1:] > 0.5]
        return small.with_array(denoise(small.array, 2 * float(np.median(steps)) + 0.01 if steps.size else 0.01))

    @cached_property
    def pyramid(self) -> dict[Level, Volume]:
        """Values from 0 to 1, compressed so that fat and vessels leave most of the range to the brain."""
        array = self.small.array
        fine = self.small.with_array(np.minimum(1.3 * array / (1 + array), 1))
        if self.unseen is not None:
            fine.array[self.unseen] = np.nan
        medium = fine.with_array(gaussian(fine.array, _missing_blur(fine, 2.0)))
        coarse = _shrink_to(medium, 4.0)
        coarse = coarse.with_array(gaussian(coarse.array, _missing_blur(coarse, 3.5)))
        return {"coarse": coarse, "medium": medium, "fine": fine}


def support(volume: Volume) -> Volume:
    """Where a cleaned scan has data: all but the empty space that reaches its border."""
    border = np.ones(volume.shape, bool)
    border[1:-1, 1:-1, 1:-1] = False
    return volume.with_array(~keep_touching(volume.array <= 0, border))


def _shrink_to(volume: Volume, millimetres: float) -> Volume:
    return shrink(volume, np.maximum(np.floor(millimetres / volume.spacing + 0.35), 1))


def _missing_blur(volume: Volume, millimetres: float) -> np.ndarray:
    """The sigmas, in voxels, that complete the blur which the voxels' size already gives."""
    return np.sqrt(np.maximum((millimetres / volume.spacing) ** 2 - 0.15, 0))


def clean(name: str, volume: Volume) -> Scan:
    """Refuse what cannot be a head by its size, and bring the rest to the form of `Scan`."""
    _check_geometry(TITLES[name], volume)
    volume = Volume(volume.array.reshape(volume.shape), volume.affine).standard()
    with np.errstate(over="ignore", invalid="ignore"):
        volume = _shrink_to(volume, 0.9)
        some = volume.array[::2, ::3, ::3].astype(np.float32)
    known = np.isfinite(some)
    values = np.sort(some[known])
    if not values.size or values[0] == values[-1]:
        raise LevelSegError(f"The {TITLES[name]} scan is blank: it has one value throughout. Check the file.")

    # Masking leaves one value, or NaN, in the corners and over much of the image.
    corner = np.sort(some[np.ix_(*[[0, -1]] * 3)], axis=None)[4]
    empty = some == corner if np.isfinite(corner) else ~known
    has_mask = 0.2 < empty.mean() < 1
    if has_mask:
        values = np.sort(some[known & ~empty])
    floor = float(values[len(values) // 200])
    if has_mask and corner < floor:
        floor = float(corner)
    elif has_mask:
        floor = min(0.0, floor - 0.02 * (float(values[-len(values) // 200]) - floor))
    typical = _typical(values - floor)
    if not typical > 0:
        raise LevelSegError(f"The {TITLES[name]} scan is blank: it has almost one value throughout. Check the file.")
    masked = bool(has_mask and (~empty).mean() * np.prod(volume.shape) * volume.grid.voxel_ml < _LARGEST_BRAIN_ML)

    if has_mask and np.isfinite(corner):
        volume = volume.crop(bounds(volume.array != corner, np.ceil(_MARGIN_MM / volume.spacing)) or ())
    with np.errstate(over="ignore", invalid="ignore"):
        array = volume.array.astype(np.float32, order="C")
    if has_mask and corner > floor:
        array[array == corner] = floor
    array -= floor
    array /= typical
    if volume.array.dtype.kind == "f" and not np.isfinite(array).all():
        _fill_gaps(array)
    return Scan(name, volume.with_array(np.clip(array, 0, 50, out=array)), masked)


def _typical(ordered: np.ndarray) -> float:
    """The median of what is clearly brighter than air."""
    first = np.searchsorted(ordered, 0.12 * ordered[int(0.98 * (len(ordered) - 1))], side="right")
    return float(ordered[min((first + len(ordered)) // 2, len(ordered) - 1)])


def _fill_gaps(array: np.ndarray) -> None:
    """Give a NaN or infinite voxel the mean around it where most of that is known, and otherwise 0."""
    gaps = ~np.isfinite(array)
    array[gaps] = 0
    weight = gaussian(~gaps, 1.0)[gaps]
    array[gaps] = np.where(weight > 0.55, gaussian(array, 1.0)[gaps] / np.maximum(weight, 0.55), 0)


def _check_geometry(title: str, volume: Volume) -> None:
    if volume.channels > 1:
        raise LevelSegError(
            f"The {title} scan has {volume.channels} channels or frames. Give each sequence on its own."
        )
    extent = volume.spacing * volume.shape
    if extent.min() < EXTENT_MM[0] or extent.max() > EXTENT_MM[1]:
        size = " x ".join(f"{length:.3g}" if length < 100 else f"{length:.0f}" for length in extent)
        raise LevelSegError(
            f"The {title} scan measures {size} mm, so it is not a scan of a whole head: each side must be "
            f"{EXTENT_MM[0]:.0f} to {EXTENT_MM[1]:.0f} mm. Check its voxel size, and that no slices are missing."
        )
    if volume.spacing.max() > MAX_SLICE_MM:
        raise LevelSegError(
            f"The {title} scan has slices {volume.spacing.max():.3g} mm apart; the limit is {MAX_SLICE_MM:.0f} mm. "
            "Give the diagnostic series, not the localiser."
        )
