"""Every other format that SimpleITK reads."""

import math
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from levelseg.errors import LevelSegError
from levelseg.io.formats import stem_of, suffix_of
from levelseg.io.voxels import Stored, arranged, check_claim, damaged, gunzipped, placed
from levelseg.volume import LPS_TO_RAS, Volume

_HEADER_BYTES = {".img": 0, ".gipl": 256, ".mrc": 1024, ".vtk": 0}


def itk_name(path: Path) -> str:
    """SimpleITK aborts the process on any other name. The message names no file, because it may be a DICOM slice."""
    try:
        return str(path).encode().decode()
    except UnicodeEncodeError:
        raise LevelSegError("This format needs a path that is valid UTF-8. Rename the file or its folders.") from None


def read_with_itk(path: Path, image_io: str = "") -> Stored:
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_name(path))
    reader.SetImageIO(image_io or reader.GetImageIOFromFileName(str(path)))
    if not reader.GetImageIO():
        raise LevelSegError(f"'{path}' is not an image in a known format. Give NIfTI, NRRD, MetaImage or DICOM.")
    reader.ReadImageInformation()
    shape = [*reader.GetSize(), reader.GetNumberOfComponents()]
    check_claim(path, shape)
    _check_complete(path, math.prod(shape) * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent())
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
    suffix = suffix_of(path.name.removesuffix(".gz"))
    if suffix not in _HEADER_BYTES:
        return
    with path.open("rb") as file:
        stream = gunzipped(file) if path.suffix == ".gz" else file
        start = _HEADER_BYTES[suffix]
        if suffix == ".vtk":
            head = stream.read(1024)
            if b"\nASCII" in head:
                return
            start = next(re.finditer(rb"\n(LOOKUP_TABLE|COLOR_SCALARS|VECTORS).*\n", head)).end()
        stream.seek(start + voxel_bytes - 1)
        if not stream.read(1):
            raise damaged(path)
