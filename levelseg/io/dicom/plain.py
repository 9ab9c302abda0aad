"""Uncompressed grey slices, read without parsing their headers a second time."""

import math
from typing import Any, BinaryIO

import numpy as np
from pydicom import uid

from levelseg.io.dicom.describe import values
from levelseg.io.series import Frame, PlainPixels

_OPENINGS = {
    uid.ImplicitVRLittleEndian: (b"\xe0\x7f\x10\x00",),
    uid.ExplicitVRLittleEndian: (b"\xe0\x7f\x10\x00OW\0\0", b"\xe0\x7f\x10\x00OB\0\0"),
}


def find_plain(dataset: Any, stream: BinaryIO) -> PlainPixels | None:
    """`stream` stands where the header ended. Anything but one slice of 16 bits is left to pydicom."""
    stored, signed = dataset.get("BitsStored"), dataset.get("PixelRepresentation")
    if (
        (dataset.get("BitsAllocated"), dataset.get("SamplesPerPixel")) != (16, 1)
        or stored not in range(1, 17)
        or signed not in (0, 1)
        or "MOSAIC" in values(dataset.get("ImageType"))
    ):
        return None
    start, found = stream.tell(), stream.read(12)
    length = 2 * (dataset.get("Rows") or 0) * (dataset.get("Columns") or 0)
    for opening in _OPENINGS.get(dataset.file_meta.get("TransferSyntaxUID"), ()):
        end = len(opening) + 4
        if found.startswith(opening) and int.from_bytes(found[len(opening) : end], "little") == length:
            return PlainPixels(start + end, "<i2" if signed else "<u2", 16 - stored)
    return None


def read_plain(frame: Frame, plain: PlainPixels) -> np.ndarray:
    pixels = np.fromfile(frame.file, plain.dtype, math.prod(frame.shape), offset=plain.offset).reshape(frame.shape)
    if plain.unused_bits:  # They may hold an overlay, or lack the sign.
        pixels <<= plain.unused_bits
        pixels >>= plain.unused_bits
    return pixels
