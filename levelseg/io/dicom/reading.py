"""A series' pixels, rescaled, at their true positions on a regular grid."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import numpy as np
import pydicom
from pydicom import uid

from levelseg.errors import LevelSegError
from levelseg.io.dicom.describe import values
from levelseg.io.dicom.plain import read_plain
from levelseg.io.dicom.privacy import quiet
from levelseg.io.dicom.stack import Layout, layout_of, volumes_of
from levelseg.io.series import Frame, Series
from levelseg.io.voxels import Stored, damaged, reading
from levelseg.volume import Volume

_MOST_THREADS = 8


def read_series(series: Series) -> Stored:
    in_colour = len(series.frames[0].shape) == 3
    with reading(series.folder), quiet():
        volumes = volumes_of(series)
        layout = layout_of(series, volumes[0])
        if in_colour and len(volumes) > 1:
            raise LevelSegError(f"'{series}' holds several colour volumes. Export one of them.")
        pixels = _read_pixels(series)
        arrays = [_assembled([pixels.pop(frame) for frame in frames], layout) for frames in volumes]
        array = arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=-1)
        return Stored(Volume(array, layout.grid.affine), "channels" if in_colour else "unknown")


def _read_pixels(series: Series) -> dict[Frame, np.ndarray]:
    by_file = [list(frames) for _, frames in groupby(series.frames, lambda frame: frame.file)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        decoded = pool.map(lambda frames: _read_file(series, frames), by_file)
        return dict(zip(series.frames, (plane for planes in decoded for plane in planes), strict=True))


def _read_file(series: Series, frames: Sequence[Frame]) -> list[np.ndarray]:
    try:
        if frames[0].plain:
            return [_rescaled(read_plain(frames[0], frames[0].plain), *frames[0].rescale)]
        dataset = pydicom.dcmread(frames[0].file, force=True)
        if "MOSAIC" in values(dataset.get("ImageType")):
            raise LevelSegError(f"'{series}' is a Siemens mosaic. Convert it with dcm2niix first.")
        stored = _stored_values(dataset, frames[0]).reshape(-1, *frames[0].shape)
        return [_rescaled(stored[frame.index], *frame.rescale) for frame in frames]
    except (LevelSegError, MemoryError):
        raise
    except Exception:
        what = f"slice {frames[0].number}" if len(frames) == 1 else "its file of several slices"
        raise damaged(series.folder, f"{what} is cut short, damaged or in an unknown compression") from None


def _stored_values(dataset: Any, frame: Frame) -> np.ndarray:
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if not syntax.is_compressed or syntax == uid.RLELossless:
        return dataset.pixel_array
    # pydicom needs a further package for each kind of JPEG; SimpleITK has them all built in.
    import SimpleITK as sitk

    from levelseg.io.itk import itk_name

    if "PixelData" not in dataset:
        raise EOFError
    image = sitk.ReadImage(itk_name(frame.file), imageIO="GDCMImageIO")
    array = sitk.GetArrayFromImage(image)
    # It applies the first slice's rescaling to every slice of a file.
    slope, intercept = frame.rescale if frame.index == 0 else _first_rescale(dataset, frame)
    return array if (slope, intercept) == (1, 0) else np.rint((array - intercept) / slope).astype(np.int32)


def _first_rescale(dataset: Any, frame: Frame) -> tuple[float, float]:
    own = dataset.PerFrameFunctionalGroupsSequence[0].get("PixelValueTransformationSequence")
    return (float(own[0].RescaleSlope), float(own[0].RescaleIntercept)) if own else frame.rescale


def _rescaled(plane: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Whole numbers stay whole, in 16 bits where they fit."""
    if plane.dtype.kind == "f" or slope % 1 or intercept % 1:
        return (plane * slope + intercept).astype(np.float32)
    if plane.dtype == np.uint8 and (slope, intercept) == (1, 0):
        return plane
    ends = [int(end) * int(slope) + int(intercept) for end in (plane.min(), plane.max())]
    kind = np.result_type(np.int16, np.min_scalar_type(-1 - max(map(abs, ends))))
    if (slope, intercept) == (1, 0):
        return plane.astype(kind, copy=False)
    # Whatever overflows on the way wraps back, because the result fits.
    factor, term = np.array([slope, intercept], np.int64).astype(kind)
    return plane.astype(kind, copy=False) * factor + term


def _assembled(planes: Sequence[np.ndarray], layout: Layout) -> np.ndarray:
    """Interpolate linearly, within each slice and between the two nearest ones."""
    if layout.is_regular:
        return np.stack(planes)
    kind = np.result_type(*{plane.dtype for plane in planes})
    array = np.empty((*layout.grid.shape, *planes[0].shape[2:]), kind)
    outside = min(plane.min() for plane in planes)
    places = np.interp(range(len(array)), layout.corners[:, 0], range(len(planes)))
    shifted: dict[int, np.ndarray] = {}
    for target, place in zip(array, places, strict=True):
        below, above = int(place), min(int(place) + 1, len(planes) - 1)
        shifted = {
            n: shifted[n] if n in shifted else _shifted(planes[n], layout.corners[n, 1:], target.shape, outside)
            for n in (below, above)
        }
        blend = shifted[below] + np.float32(place - below) * (shifted[above] - shifted[below])
        target[...] = blend if kind.kind == "f" else np.rint(blend)
    return array


def _shifted(plane: np.ndarray, corner: np.ndarray, shape: tuple[int, ...], outside: float) -> np.ndarray:
    moved = plane.astype(np.float32)
    for axis, offset in enumerate(corner):
        # Target pixels within half a pixel of the slice's edge take the edge's value.
        sources = np.clip(np.arange(shape[axis]) - offset, -1, plane.shape[axis])
        inside = np.clip(sources, 0, plane.shape[axis] - 1)
        low = inside.astype(int)
        share = (inside - low).astype(np.float32).reshape(-1, *[1] * (plane.ndim - 1 - axis))
        moved = moved.take(low, axis) * (1 - share) + moved.take(low + 1, axis, mode="clip") * share
        moved.swapaxes(0, axis)[np.abs(sources - inside) > 0.5] = outside
    return moved
