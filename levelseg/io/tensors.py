"""Diffusion tensors from NRRD and NIfTI, or fitted to a diffusion-weighted image."""

from pathlib import Path

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.formats import stem_of, suffix_of
from levelseg.io.images import read_stored
from levelseg.io.voxels import Stored, reading
from levelseg.progress import Progress, silent
from levelseg.settings.fibers import TENSOR_FRAMES, TENSOR_ORDERS
from levelseg.tensors import CHANNEL_OF, to_ras
from levelseg.volume import LPS_TO_RAS, Volume

_LAYOUTS = {
    "upper": CHANNEL_OF,
    "lower": np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]]),
    "diagonal": np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]]),
}
_NIFTI = (".nii", ".nii.gz")
_ASYMMETRY = 1e-3


def read_tensors(
    path: str | Path,
    *,
    order: str | None = None,
    frame: str | None = None,
    bval: str | Path | None = None,
    bvec: str | Path | None = None,
    progress: Progress = silent,
) -> Volume:
    """Read tensors as six channels xx, xy, xz, yy, yz, zz in RAS.

    `order` (one of `TENSOR_ORDERS`) and `frame` (one of `TENSOR_FRAMES`) say what a file leaves open. A
    diffusion-weighted NIfTI is fitted, with `bval` and `bvec` or else the files of its name, in FSL's frame by default.
    """
    path = Path(path)
    for name, value, choices in (("order", order, TENSOR_ORDERS), ("frame", frame, TENSOR_FRAMES)):
        if value is not None and value not in choices:
            raise LevelSegError(f"The tensor {name} must be one of {', '.join(choices)}, not {value!r}.")
    if path.is_dir():
        raise LevelSegError(f"'{path}' is a folder. Convert diffusion DICOM to NIfTI with dcm2niix, and give that.")
    stored = read_stored(path)
    if stored.volume.channels == 1:
        raise LevelSegError(f"'{path}' is a scalar image, not diffusion tensors. Use `levelseg boxes` for it.")
    if stored.fields.get("modality") == "DWMRI":
        raise LevelSegError(f"'{path}' is a diffusion-weighted NRRD. Estimate its tensors in Slicer, and give those.")
    if bval or bvec or (stored.fourth_axis != "tensor" and stored.volume.channels > 6 and all(gradient_files(path))):
        return _fitted(path, stored, frame or "fsl", *gradient_files(path, bval, bvec), progress)
    components, layout = _components(path, stored, order)
    return stored.volume.with_array(to_ras(components, layout, _tensor_axes(path, stored, frame)))


def gradient_files(
    image: Path, bval: str | Path | None = None, bvec: str | Path | None = None
) -> tuple[Path | None, Path | None]:
    """The bval and bvec files: those given, or else those beside the image with its name."""

    def beside(suffix: str) -> Path | None:
        names = (stem_of(image) + ending for ending in (suffix, suffix.upper(), suffix + "s"))
        return next((file for name in names if (file := image.parent / name).is_file()), None)

    return Path(bval) if bval else beside(".bval"), Path(bvec) if bvec else beside(".bvec")


def _components(path: Path, stored: Stored, order: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The components, and which of them stands at each place of the matrix."""
    array, declared = stored.volume.array, stored.fourth_axis == "tensor"
    if declared and array.shape[3] in (7, 10):  # Teem's masked tensors start with a confidence.
        array = np.where(array[..., :1] >= 0.5, array[..., 1:], 0)
    if array.shape[3] == 9 and (declared or _is_symmetric(array)):
        return array, np.arange(9).reshape(3, 3)
    if array.shape[3] != 6:
        raise LevelSegError(
            f"'{path}' holds {array.shape[3]} volumes, which are no tensors. "
            "If it is a diffusion-weighted image, give its gradients with --bval and --bvec."
        )
    if declared and suffix_of(path) not in _NIFTI:
        _refuse_override(path, "order", order)
        order = "upper"
    order = order or ("lower" if declared else None)
    if order is None:
        raise LevelSegError(
            f"'{path}' does not say in which order its six components are. Give --tensor-order upper (FSL), "
            "lower (DIPY, AFNI) or diagonal (MRtrix), and --tensor-frame."
        )
    return array, _LAYOUTS[order]


def _is_symmetric(components: np.ndarray) -> bool:
    sample = np.nan_to_num(components[::2, ::2, ::2].astype(float), posinf=0, neginf=0).reshape(-1, 3, 3)
    return bool(np.abs(sample - sample.swapaxes(1, 2)).sum() <= _ASYMMETRY * np.abs(sample).sum())


def _refuse_override(path: Path, name: str, value: str | None) -> None:
    if value is not None:
        raise LevelSegError(f"The header of '{path}' fixes its tensor {name}. Leave out --tensor-{name}.")


def _tensor_axes(path: Path, stored: Stored, frame: str | None) -> np.ndarray:
    if "measurement frame" in stored.fields:
        from levelseg.io.nrrd import space_to_ras

        _refuse_override(path, "frame", frame)
        # The header lists the frame's columns.
        columns = np.transpose(stored.fields["measurement frame"])[:3, :3]
        return space_to_ras(stored.fields.get("space", "LPS"))[:3, :3] @ columns
    if frame is None:
        raise LevelSegError(
            f"'{path}' does not say along which axes its tensors are given. Give --tensor-frame fsl (FSL, and DIPY "
            "with FSL's bvecs), ras (MRtrix), lps, or voxel (the image's own axes)."
        )
    return _named_axes(frame, stored.volume)


def _named_axes(frame: str, volume: Volume) -> np.ndarray:
    if frame in ("ras", "lps"):
        return np.eye(3) if frame == "ras" else LPS_TO_RAS[:3, :3]
    axes = volume.grid.ijk_to_ras[:3, :3] / volume.spacing[::-1]
    # FSL's voxel axes are always left-handed: it reverses the first one of any other image.
    return axes * [-1, 1, 1] if frame == "fsl" and np.linalg.det(axes) > 0 else axes


def _fitted(path: Path, stored: Stored, frame: str, bval: Path | None, bvec: Path | None, progress: Progress) -> Volume:
    from levelseg.io.diffusion import fit_tensors

    if stored.fourth_axis == "tensor":
        raise LevelSegError(f"'{path}' already holds tensors. Leave out --bval and --bvec.")
    if bval is None or bvec is None:
        raise LevelSegError("A diffusion-weighted image needs both --bval and --bvec. Give the other file too.")
    count = stored.volume.channels
    strengths, directions = _numbers(bval).ravel(), _numbers(bvec)
    if len(directions) == 3:
        directions = directions.T
    if len(strengths) != count or directions.shape != (count, 3):
        raise LevelSegError(
            f"The gradients do not match the volumes: '{path}' has {count} volumes, '{bval}' has {len(strengths)} "
            f"values and '{bvec}' has {' x '.join(map(str, directions.shape))}. Give the files of this scan."
        )
    axes = _named_axes(frame, stored.volume)
    return stored.volume.with_array(fit_tensors(stored.volume.array, strengths, directions @ axes.T, progress))


def _numbers(path: Path) -> np.ndarray:
    with reading(path):
        rows = [line.replace(",", " ").split() for line in path.read_text("utf-8-sig").splitlines()]
        return np.array([row for row in rows if row], float, ndmin=2)
