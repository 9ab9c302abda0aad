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
_AIR = 0.25
_ROUNDING = 1e-5
_BRIGHTEST = 50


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

    @cached_property
    def air(self) -> Volume:
        """Rises smoothly from 0 in the head to 1 around it."""
        medium = self.pyramid["medium"]
        air = _shrink_to(medium.with_array(~support(medium.with_array(medium.array - _AIR)).array), 4.0)
        return air.with_array(gaussian(air.array, _missing_blur(air, 3.0)))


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
        volume = _shrink_to(_within_single_precision(volume), 0.9)
        some = volume.array[::2, ::3, ::3].astype(np.float32)
        # Masking leaves one value, or NaN, in the corners and over much of the image.
        corner = np.sort(some[np.ix_(*[[0, -1]] * 3)], axis=None)[4]
        empty = some == corner if np.isfinite(corner) else ~np.isfinite(some)
        has_mask = 0.2 < empty.mean() < 1
        floor, typical = _levels(TITLES[name], some[~empty] if has_mask else some, corner if has_mask else None)
        if has_mask and np.isfinite(corner):
            volume = volume.crop(bounds(volume.array != corner, np.ceil(_MARGIN_MM / volume.spacing)) or ())
        array = volume.array.astype(np.float32, order="C")
        if has_mask and corner > floor:
            array[array == corner] = floor
        array -= floor + _ROUNDING * typical
        array /= typical
    if volume.array.dtype.kind == "f" and not np.isfinite(array).all():
        _fill_gaps(array)
    # The sample above took one voxel in 18.
    masked = has_mask and 18 * np.count_nonzero(~empty) * volume.grid.voxel_ml < _LARGEST_BRAIN_ML
    return Scan(name, volume.with_array(np.clip(array, 0, _BRIGHTEST, out=array)), bool(masked))


def _within_single_precision(volume: Volume) -> Volume:
    if volume.array.dtype.itemsize < 8:
        return volume
    some = np.abs(volume.array[::4, ::4, ::4], dtype=float)
    some = some[np.isfinite(some) & (some > 0)]
    size = np.median(some) if some.size else 1.0
    return volume if 1e-15 < size < 1e15 else volume.with_array(volume.array / size)


def _levels(title: str, sample: np.ndarray, masked_value: float | None) -> tuple[float, float]:
    """The intensity of empty space, and how far above it typical tissue lies."""
    values = np.sort(sample[np.isfinite(sample)]).astype(float)
    if values.size:
        floor = float(values[len(values) // 200])
        if masked_value is not None and masked_value < floor:
            floor = float(masked_value)
        elif masked_value is not None:
            # Standardised scans have tissue on both sides of the value that masks them.
            floor = min(0.0, floor - 0.02 * (float(values[-1 - len(values) // 200]) - floor))
        if (typical := _typical(values - floor)) > 0:
            return floor, typical
    raise LevelSegError(f"The {title} scan is blank: it has one value almost throughout. Check the file.")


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
