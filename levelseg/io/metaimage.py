"""MetaImage. ITK's reader pads compressed voxels that end early and crashes on some damaged headers, so we read."""

import io
import math
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from levelseg.io.voxels import Stored, arranged, check_claim, placed, read_voxels, write_voxels
from levelseg.volume import LPS_TO_RAS, Volume

_CHUNK_BYTES = 1 << 16
_TYPES = {
    "int8": "CHAR",
    "uint8": "UCHAR",
    "int16": "SHORT",
    "uint16": "USHORT",
    "int32": "INT",
    "uint32": "UINT",
    "int64": "LONG_LONG",
    "uint64": "ULONG_LONG",
    "float32": "FLOAT",
    "float64": "DOUBLE",
}
_DTYPES = {f"MET_{name}": dtype for dtype, name in _TYPES.items()} | {"MET_LONG": "int32", "MET_ULONG": "uint32"}


class _Inflated(io.RawIOBase):
    """A zlib stream as a file, which unpacks no more than is asked for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._unpacker = file, isal_zlib.decompressobj(isal_zlib.MAX_WBITS + 32)

    def fileno(self) -> int:
        return self._file.fileno()

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and not self._unpacker.eof:
            packed = self._unpacker.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            part = self._unpacker.decompress(packed, len(buffer) - filled)
            if not (packed or part):
                raise EOFError
            buffer[filled : filled + len(part)] = part
            filled += len(part)
        return filled


def read_metaimage(path: Path) -> Stored:
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields and (line := file.readline(_CHUNK_BYTES)):
            key, _, value = line.decode(errors="surrogateescape").partition("=")
            fields[key.strip()] = value.strip()
        start = file.tell()
    sizes = [int(size) for size in fields["DimSize"].split()]
    count, channels = len(sizes), int(fields.get("ElementNumberOfChannels", 1))
    shape = [*reversed(sizes), channels]
    check_claim(path, shape)
    name = fields["ElementDataFile"]
    if name.startswith("LIST") or "%" in name or fields.get("BinaryData", "T")[0] not in "Tt1":
        from levelseg.io.itk import read_with_itk

        return read_with_itk(path, "MetaImageIO")  # Voxels as text, or one file per slice.
    dtype = np.dtype(_DTYPES[fields["ElementType"].removesuffix("_ARRAY")])
    dtype = dtype.newbyteorder(">" if _flag(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<")
    local, compressed = name.upper() == "LOCAL", _flag(fields, "CompressedData")
    with (path if local else path.parent / name).open("rb") as file:
        skipped = int(fields.get("HeaderSize", 0))
        if skipped < 0:  # The voxels are the file's last bytes.
            file.seek(-math.prod(shape) * dtype.itemsize, io.SEEK_END)
        else:
            file.seek(skipped or start * local)
        stream: Any = _Inflated(file) if compressed else file
        array = read_voxels(path, stream, dtype, shape, compressed)
    axes = _numbers(fields, np.eye(count), "TransformMatrix", "Rotation", "Orientation")
    spacing = _numbers(fields, np.ones(count), "ElementSpacing", "ElementSize")
    origin = _numbers(fields, np.zeros(count), "Origin", "Offset", "Position")
    matrix = LPS_TO_RAS @ placed((axes * spacing[:, None])[:3, :3], origin[:3])
    volume = Volume.from_ijk_to_ras(arranged(array, range(count)[-3:]), matrix)
    return Stored(volume, "channels" if channels > 1 else "unknown")


def write_metaimage(path: Path, volume: Volume) -> None:
    matrix, spacing = (LPS_TO_RAS @ volume.grid.ijk_to_ras)[:3], volume.spacing[::-1]
    packed = io.BytesIO()
    write_voxels(packed, volume.array, "zlib")
    fields = {
        "ObjectType": ["Image"],
        "NDims": [3],
        "BinaryData": [True],
        "BinaryDataByteOrderMSB": [False],
        "CompressedData": [True],
        "CompressedDataSize": [packed.tell()],
        "TransformMatrix": (matrix[:, :3] / spacing).T.flat,
        "Offset": matrix[:, 3],
        "ElementSpacing": spacing,
        "DimSize": volume.shape[::-1],
        "ElementNumberOfChannels": [volume.channels],
        "ElementType": [f"MET_{_TYPES[volume.array.dtype.name]}"],
        "ElementDataFile": ["LOCAL"],
    }
    with path.open("wb") as file:
        file.write("".join(f"{key} = {' '.join(map(str, values))}\n" for key, values in fields.items()).encode())
        file.write(packed.getbuffer())


def _flag(fields: dict[str, str], *synonyms: str) -> bool:
    return any(fields.get(key, "F")[0] in "Tt1" for key in synonyms)


def _numbers(fields: dict[str, str], default: np.ndarray, *synonyms: str) -> np.ndarray:
    text = next((fields[key] for key in synonyms if key in fields), None)
    return default if text is None else np.array(text.split(), float).reshape(default.shape)
