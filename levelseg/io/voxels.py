"""What the image formats share: a file's voxels before any choice is made, and their way in and out."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.volume import MAX_VOXELS, Grid, Volume

_CHUNK_BYTES = 1 << 20
_BEST_DEFLATE_RATIO = 1032

FourthAxis = Literal["channels", "tensor", "unknown"]


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's volume, what the file says of its fourth axis, and its free header fields."""

    volume: Volume
    fourth_axis: FourthAxis = "unknown"
    fields: Mapping[str, Any] = field(default_factory=dict)


def damaged(path: Path, cause: str = "it is cut short or damaged") -> LevelSegError:
    return LevelSegError(f"Cannot read '{path}': {cause}. Copy or export it again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's failure into our error. Its own text is dropped, because it may quote the header."""
    try:
        yield
    except LevelSegError as error:
        if str(path) in str(error):
            raise
        raise LevelSegError(f"Cannot read '{path}': {error}") from None
    except MemoryError:
        raise LevelSegError(f"There is not enough memory to read '{path}'. Crop it, or free some memory.") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        what = "" if str(error.filename) == str(path) else " (a file that belongs to it)"
        raise LevelSegError(f"Cannot read '{path}': {error.strerror}{what}. Check the path.") from None
    except Exception:
        raise damaged(path) from None


def check_claim(path: Path, shape: Sequence[int]) -> None:
    """Refuse a header's sizes before any memory is set aside for them."""
    if min(shape) < 1:
        raise damaged(path, "its header gives a size of zero or less")
    if (count := math.prod(map(int, shape))) > MAX_VOXELS:
        raise LevelSegError(f"The header of '{path}' claims {count:,} values; the limit is {MAX_VOXELS:,}. Crop it.")


def gunzipped(file: IO[bytes]) -> Any:
    from isal import igzip

    return igzip.IGzipFile(fileobj=file, mode="rb")


def read_voxels(path: Path, stream: IO[bytes], dtype: np.dtype, shape: Sequence[int], compressed: bool) -> np.ndarray:
    """The next `shape` values of a stream, in this machine's byte order. A stream that ends early is refused."""
    check_claim(path, shape)
    room = os.fstat(stream.fileno()).st_size * (_BEST_DEFLATE_RATIO if compressed else 1)
    if math.prod(shape) * dtype.itemsize > room:
        raise damaged(path)
    array = np.empty(shape, dtype)
    buffer = array.reshape(-1).view(np.uint8).data
    for start in range(0, len(buffer), _CHUNK_BYTES):
        part = buffer[start : start + _CHUNK_BYTES]
        if stream.readinto(part) != len(part):  # type: ignore[attr-defined]
            raise damaged(path)
    if compressed:
        stream.read(1)  # Reaching the end compares the checksum.
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder())


def write_voxels(file: IO[bytes], array: np.ndarray, wrapper: Literal["gzip", "zlib", None], head: bytes = b"") -> None:
    """Write `head` and the array, little-endian, one plane at a time; `wrapper` compresses both."""
    from isal import isal_zlib

    packer = isal_zlib.compressobj(1, wbits=31 if wrapper == "gzip" else 15)
    pack = packer.compress if wrapper else bytes
    file.write(pack(head))
    for plane in array:
        file.write(pack(np.ascontiguousarray(plane, array.dtype.newbyteorder("<")).data.cast("B")))
    if wrapper:
        file.write(packer.flush())


def arranged(array: np.ndarray, spatial: Sequence[int]) -> np.ndarray:
    """The array with its `spatial` axes first, filled up to three, and at most one other axis longer than one."""
    others = [length for axis, length in enumerate(array.shape) if axis not in spatial and length > 1]
    if len(others) > 1:
        raise LevelSegError(f"The image has {len(spatial) + len(others)} axes. Export one volume of it.")
    moved = np.moveaxis(array, spatial, range(len(spatial)))
    return moved.reshape(*(1,) * (3 - len(spatial)), *moved.shape[: len(spatial)], *others)


def placed(steps: np.ndarray, origin: Sequence[float] | np.ndarray) -> np.ndarray:
    """An IJK matrix from two or three step vectors, as rows. A lone slice counts as 1 mm thick."""
    matrix = np.eye(4)
    matrix[:3, :3] = 0
    matrix[: steps.shape[1], : len(steps)] = steps.T
    matrix[: len(origin), 3] = origin
    if len(steps) == 2:
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        matrix[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return matrix


def finite(volume: Volume) -> Volume:
    """The volume without NaN or infinity.

    A stray value becomes its neighbours' median. A region becomes the lowest value, or the highest if it is +inf.
    """
    array = volume.array
    if array.dtype.kind != "f" or (np.isfinite(array.min()) and np.isfinite(array.max())):
        return volume
    valid = np.isfinite(array)
    if not valid.any():
        raise LevelSegError("The image holds only NaN or infinity. Export it again.")
    low, high = array.min(where=valid, initial=np.inf), array.max(where=valid, initial=-np.inf)
    filled = np.nan_to_num(array, nan=low, neginf=low, posinf=high)
    known, around = np.zeros(array.shape, np.uint8), np.zeros(array.shape, np.uint8)
    for axis in range(3):
        for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
            known.swapaxes(0, axis)[here] += valid.swapaxes(0, axis)[there]
            around.swapaxes(0, axis)[here] += 1
    strays = np.argwhere(~valid & (2 * known > around))
    steps = np.eye(3, array.ndim, dtype=int)
    near = np.clip(strays + np.vstack([steps, -steps])[:, None], 0, np.array(array.shape) - 1)
    values = array[tuple(near.T)]
    if len(strays):
        filled[tuple(strays.T)] = np.nanmedian(np.where(np.isfinite(values), values, np.nan), axis=1)
    return volume.with_array(filled)


def sample_nearest(volume: Volume, grid: Grid) -> np.ndarray:
    """Each voxel of `grid` takes the nearest of `volume`, or 0 outside it. For callers that must not load numba."""
    to_index = np.linalg.solve(volume.affine, grid.affine)[:3]
    sampled = np.zeros(grid.shape, volume.array.dtype)
    corners = grid.to_index(volume.grid.to_world(list(product(*((-1, length) for length in volume.shape)))))
    low = np.clip(np.floor(corners.min(axis=0)), 0, grid.shape).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, grid.shape).astype(int)
    in_plane = np.tensordot(to_index[:, 1:3], np.mgrid[low[1] : high[1], low[2] : high[2]], 1)
    lengths = np.reshape(volume.shape, (3, 1, 1))
    for plane in range(low[0], high[0]):
        # The nudge settles ties the same way on every plane.
        nearest = np.floor(in_plane + (to_index[:, 0] * plane + to_index[:, 3] + 0.500001)[:, None, None]).astype(int)
        inside = ((nearest >= 0) & (nearest < lengths)).all(axis=0)
        sampled[plane, low[1] : high[1], low[2] : high[2]][inside] = volume.array[tuple(nearest[:, inside])]
    return sampled
