"""MetaImage, and every other format that SimpleITK reads."""

import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from levelseg.errors import LevelSegError
from levelseg.io import metaimage
from levelseg.io.formats import stem_of, suffix_of
from levelseg.io.voxels import Stored, arranged, check_claim, damaged, gunzipped, placed
from levelseg.volume import LPS_TO_RAS, Volume

_UNCOMPRESSED = (".img", ".gipl", ".vtk", ".mrc")


def read_with_itk(path: Path) -> Stored:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    is_metaimage = suffix_of(path) in (".mha", ".mhd")
    # ITK finds no reader for an upper-case extension by itself.
    reader.SetImageIO("MetaImageIO" if is_metaimage else reader.GetImageIOFromFileName(str(path)))
    if not reader.GetImageIO():
        raise LevelSegError(f"'{path}' is not an image in a known format. Give NIfTI, NRRD, MetaImage or DICOM.")
    if is_metaimage:
        check_claim(path, [int(length) for length in metaimage.data_file(path)[0]["DimSize"].split()])
    reader.ReadImageInformation()
    shape = [*reader.GetSize(), reader.GetNumberOfComponents()]
    check_claim(path, shape)
    voxel_bytes = math.prod(shape) * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    if is_metaimage:
        metaimage.check_complete(path, voxel_bytes)
    else:
        _check_complete(path, voxel_bytes)
    image = reader.Execute()
    count = image.GetDimension()
    steps = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()).T[:3, :3]
    array = arranged(sitk.GetArrayFromImage(image), range(count)[-3:])
    volume = Volume.from_ijk_to_ras(array, LPS_TO_RAS @ placed(steps, image.GetOrigin()[:3]))
    return Stored(volume, "channels" if shape[-1] > 1 else "unknown")


def _check_complete(path: Path, voxel_bytes: int) -> None:
    """ITK pads these formats where they end early."""
    if suffix_of(path) in (".hdr", ".hdr.gz"):
        pair = (path.with_name(stem_of(path) + suffix) for suffix in (".img", ".IMG", ".img.gz"))
        path = next((file for file in pair if file.exists()), path.with_suffix(".img"))
    if path.suffix.lower() == ".gz":
        with path.open("rb") as file:
            if gunzipped(file).seek(voxel_bytes) < voxel_bytes:
                raise damaged(path)
    elif suffix_of(path) in _UNCOMPRESSED and path.stat().st_size < voxel_bytes:
        raise damaged(path)
