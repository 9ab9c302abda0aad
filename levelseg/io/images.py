"""Images in any format, in and out. A format's library loads only when a file needs it."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.formats import VOLUME_SUFFIXES, stem_of, suffix_of
from levelseg.io.outputs import check_format, staged
from levelseg.io.series import Series, choose_series, files_under, is_dicom
from levelseg.io.voxels import Stored, finite, reading
from levelseg.volume import Volume

_PAIR_SUFFIXES = (".hdr", ".hdr.gz", ".img", ".img.gz")

Source = str | Path | Series
"""A file, a DICOM folder, or one series of such a folder."""


def read_volume(
    source: Source, *, channels: bool = False, frame: int | None = None, series: int | None = None
) -> Volume:
    """Read an image, with NaN and infinity filled in.

    A fourth axis that the file does not explain needs `channels`, or a `frame`, counted from 0.
    A DICOM folder with several series needs `series`, the position in their list, counted from 1.
    """
    stored = read_stored(source, series)
    volume, count = stored.volume, stored.volume.channels
    if stored.fourth_axis == "tensor":
        raise LevelSegError(f"'{source}' holds diffusion tensors, not an image. Use `levelseg fibers`.")
    if channels and frame is not None:
        raise LevelSegError("Give either --channels or --frame, not both.")
    if frame is not None and not 0 <= frame < count:
        raise LevelSegError(f"'{source}' has no frame {frame}. Choose from 0 to {count - 1}.")
    if count > 1 and frame is not None:
        volume = volume.with_array(volume.array[..., frame])
    elif count > 1 and not channels and stored.fourth_axis != "channels":
        raise LevelSegError(
            f"'{source}' holds {count} volumes. If they are channels of one image, give --channels; if they are "
            f"frames, pick one with --frame 0 to {count - 1}. Diffusion data is for `levelseg fibers`."
        )
    return finite(volume.with_array(_plain(np.ascontiguousarray(volume.array))))


def read_stored(source: Source, series: int | None = None) -> Stored:
    """Read all of a file, as it is."""
    if found := dicom_series(source, series):
        from levelseg.io.dicom.reading import read_series

        return read_series(found)
    path = Path(str(source))
    with reading(path), np.errstate(all="ignore"):  # A damaged header's numbers are refused later, in words.
        return _reader(suffix_of(path))(path)


def dicom_series(source: Source, series: int | None = None) -> Series | None:
    """The series that a source stands for, or None if it is not DICOM."""
    if isinstance(source, Series):
        return source
    path = Path(source)
    with reading(path):
        if path.is_dir() or is_dicom(path):
            return choose_series(path, series)
    if series is not None:
        raise LevelSegError(f"'{path}' is not DICOM, so it has no series. Leave out --series.")
    return None


def source_files(source: Source) -> list[Path]:
    """Every file behind a source. Detached voxels are found by the header's stem."""
    if isinstance(source, Series):
        return list(source.files)
    path = Path(source)
    if suffix_of(path) in (".nhdr", ".mhd", *_PAIR_SUFFIXES):
        partners = (path.with_name(stem_of(path) + end) for end in (".raw", ".raw.gz", ".zraw", *_PAIR_SUFFIXES))
        return [path, *(partner for partner in partners if partner != path and partner.exists())]
    if not path.is_dir():
        return [path]
    with reading(path):
        return list(filter(is_dicom, files_under(path)))


def check_grid(path: Path, volume: Volume) -> None:
    """Refuse before the work a format that cannot hold this volume's grid."""
    if suffix_of(path) in (".nii", ".nii.gz"):
        from levelseg.io.nifti import check_nifti_holds

        check_nifti_holds(path, volume)


def write_volume(path: str | Path, volume: Volume, fields: Mapping[str, str] | None = None) -> None:
    """Write NIfTI, NRRD or MetaImage, as the name says, whole or not at all. Only NRRD keeps `fields`."""
    check_format(path, VOLUME_SUFFIXES)
    volume = volume.with_array(_plain(volume.array))
    with staged() as stage:
        if suffix_of(path) in (".nii", ".nii.gz"):
            from levelseg.io.nifti import write_nifti

            write_nifti(stage(path), volume)
        elif suffix_of(path) == ".mha":
            from levelseg.io.metaimage import write_metaimage

            write_metaimage(stage(path), volume)
        else:
            from levelseg.io.nrrd import write_nrrd

            write_nrrd(stage(path), volume, fields)


def _reader(suffix: str) -> Callable[[Path], Stored]:
    if suffix in (".nii", ".nii.gz"):
        from levelseg.io.nifti import read_nifti

        return read_nifti
    if suffix in (".nrrd", ".seg.nrrd", ".nhdr"):
        from levelseg.io.nrrd import read_nrrd

        return read_nrrd
    if suffix in (".mha", ".mhd"):
        from levelseg.io.metaimage import read_metaimage

        return read_metaimage
    from levelseg.io.itk import read_with_itk

    return read_with_itk


def _plain(array: np.ndarray) -> np.ndarray:
    """The array in a type that every format and numba know."""
    if array.dtype == bool:
        return array.view(np.uint8)
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float32 if array.itemsize < 4 else np.float64)
    return array
