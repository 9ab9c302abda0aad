"""MetaImage: the check that ITK's reader lacks, and a writer that is quicker than ITK's and notices a full disk."""

import io
import zlib
from pathlib import Path

from levelseg.io.voxels import damaged, write_voxels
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


def data_file(path: Path) -> tuple[dict[str, str], Path | None, int]:
    """The header's fields, the one file that holds the voxels (None for a list of files), and where they start."""
    fields = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields and (line := file.readline(_CHUNK_BYTES)):
            key, _, value = line.decode(errors="surrogateescape").partition("=")
            fields[key.strip()] = value.strip()
        name = fields["ElementDataFile"]
        if name.upper() == "LOCAL":
            return fields, path, file.tell()
    return fields, None if name.startswith("LIST") or "%" in name else path.parent / name, 0


def check_complete(path: Path, voxel_bytes: int) -> None:
    """ITK pads compressed voxels that end early."""
    fields, data, start = data_file(path)
    if data is None or fields.get("BinaryData", "True").lower() == "false":
        return
    found = data.stat().st_size - start
    if fields.get("CompressedData", "").lower() == "true":
        found, unpacker = 0, zlib.decompressobj(zlib.MAX_WBITS + 32)
        with data.open("rb") as file:
            file.seek(start)
            while found <= voxel_bytes and (chunk := file.read(_CHUNK_BYTES)):
                found += len(unpacker.decompress(chunk))
        if found <= voxel_bytes and not unpacker.eof:
            raise damaged(path)
    if found < voxel_bytes:
        raise damaged(path)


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
