"""NIfTI-1 and NIfTI-2 in one file. nibabel knows the header; the position is the one that Slicer shows."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from levelseg.errors import LevelSegError
from levelseg.io.formats import suffix_of
from levelseg.io.voxels import FourthAxis, Stored, arranged, damaged, gunzipped, read_voxels, write_voxels
from levelseg.volume import LPS_TO_RAS, Volume

_MILLIMETRES = {1: 1000.0, 3: 0.001}
_SCANNER_SPACE = 1
_FOURTH_AXES: dict[int, FourthAxis] = {1005: "tensor", 1007: "channels", 2003: "channels", 2004: "channels"}
# Cosines between axes: ITK takes the first for rounding, and beyond the second a qform is no stand-in for the sform.
_NO_SKEW, _SLIGHT_SKEW = 1e-4, 0.02
_LONGEST_NIFTI1_AXIS = 2**15 - 1


def read_nifti(path: Path) -> Stored:
    with path.open("rb") as file:
        compressed = file.peek(2)[:2] == b"\x1f\x8b"
        stream = gunzipped(file) if compressed else file
        block = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        kinds = [kind for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header) if kind.may_contain_header(block)]
        if not kinds:
            raise damaged(path, "it has no NIfTI header")
        header: Any = kinds[0](block[: kinds[0].sizeof_hdr], check=False)
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        shape = (*header.get_data_shape(), 1, 1)[: max(int(header["dim"][0]), 3)]
        array = read_voxels(path, stream, header.get_data_dtype(), shape[::-1], compressed)
    spatial = range(array.ndim - 3, array.ndim)
    fourth_axis = _FOURTH_AXES.get(int(header["intent_code"]), "unknown")
    if array.dtype.names:
        array, fourth_axis = structured_to_unstructured(array)[..., :3], "channels"
    else:
        array = _rescaled(array, float(header["scl_slope"]), float(np.nan_to_num(header["scl_inter"])))
    fields = {key: header[key].tolist() for key in ("intent_code", "intent_name", "intent_p1", "dim")}
    return Stored(Volume.from_ijk_to_ras(arranged(array, spatial), _position(header)), fourth_axis, fields)


def check_nifti_holds(path: Path, volume: Volume) -> None:
    if _skew(volume.affine) > _SLIGHT_SKEW or max(volume.array.shape) > _LONGEST_NIFTI1_AXIS:
        raise LevelSegError(f"Slicer would misread '{path.name}': the grid is sheared or too long. Write .nrrd.")


def write_nifti(path: Path, volume: Volume) -> None:
    check_nifti_holds(path, volume)
    matrix, array = volume.grid.ijk_to_ras, volume.array
    header: Any = nibabel.Nifti1Header(endianness="<")
    header.set_data_dtype(array.dtype.newbyteorder("<"))
    header.set_data_shape(volume.shape[::-1] + ((1, volume.channels) if array.ndim == 4 else ()))
    header.set_data_offset(header.single_vox_offset)
    header.set_xyzt_units("mm")
    header.set_qform(matrix, _SCANNER_SPACE)
    header.set_sform(matrix, _SCANNER_SPACE)
    if array.ndim == 4:
        header.set_intent("vector")
        array = np.moveaxis(array, 3, 0)
    with path.open("wb") as file:
        head = header.binaryblock.ljust(header.single_vox_offset, b"\0")
        write_voxels(file, array, "gzip" if suffix_of(path) == ".nii.gz" else None, head)


def _rescaled(array: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    if not slope or not np.isfinite(slope) or (slope, intercept) == (1, 0):
        return array
    exact_in_float32 = abs(intercept) < 2**20 * abs(slope) and 1e-30 < abs(slope) < 1e30
    scaled = array.astype(np.result_type(array.dtype, np.float32 if exact_in_float32 else np.float64))
    scaled *= slope
    scaled += intercept
    return scaled


def _skew(matrix: np.ndarray) -> float:
    axes = matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0)
    return float(np.abs(axes.T @ axes - np.eye(3)).max())


def _position(header: Any) -> np.ndarray:
    """Boxes are drawn in Slicer, so where the sform and the qform disagree, ITK's choice is the right one."""
    steps = np.abs(header["pixdim"][1:4])
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(steps > 0, steps, 1)]
    sform = header.get_sform()
    has_sform = header["sform_code"] > 0 and np.isfinite(sform).all() and np.linalg.det(sform) != 0
    if has_sform and _skew(sform) <= _NO_SKEW:  # ITK takes only the directions from it.
        lengths = np.linalg.norm(sform[:3, :3], axis=0)
        sform[:3, :3] *= np.where((steps > 0) & (np.abs(steps - lengths) > 1e-3 * lengths), steps / lengths, 1)
    if header["qform_code"] > 0:
        matrix = header.get_qform()
        if has_sform and _sform_wins(header, sform, matrix):
            matrix = sform
    else:
        matrix = sform if has_sform else LPS_TO_RAS @ np.diag([*header["pixdim"][1:4], 1.0])
    return np.diag([*[_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1.0]) @ matrix


def _sform_wins(header: Any, sform: np.ndarray, qform: np.ndarray) -> bool:
    if _skew(sform) <= _NO_SKEW and header["sform_code"] == _SCANNER_SPACE:
        return True
    # A qform that only rounds off the sform adds nothing to it.
    rounded = header.copy()
    rounded.set_qform(sform)
    return _skew(sform) <= _SLIGHT_SKEW and np.allclose(rounded.get_qform(), qform, 1e-5, 1e-4)
