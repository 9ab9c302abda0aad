"""NRRD, with the header in the file or beside it. pynrrd parses; it cannot write text beyond ASCII, so we write."""

import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np

from levelseg.io.voxels import (
    FourthAxis,
    Stored,
    arranged,
    check_claim,
    damaged,
    gunzipped,
    placed,
    read_voxels,
    write_voxels,
)
from levelseg.volume import LPS_TO_RAS, Volume

_SPATIAL_KINDS = {"domain", "space", "???", "none"}
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "": 1.0, "um": 1e-3, "µm": 1e-3, "microns": 1e-3, "nm": 1e-6}
_MAX_HEADER_BYTES = 1 << 24
_FLOAT_NAMES = {"float32": "float", "float64": "double"}
# The usual spellings, which we read without a second copy of the voxels; pynrrd reads the rest.
_TYPES = {name: name for name in np.sctypeDict if re.fullmatch(r"u?int\d+", str(name))} | {
    "unsigned char": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "int": "int32",
    "float": "float32",
    "double": "float64",
}


def read_nrrd(path: Path) -> Stored:
    with path.open("rb") as file:
        header = _read_header(file)
        check_claim(path, header["sizes"])
        array = _read_array(path, file, header)
    count = array.ndim
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * count)]
    if "space directions" in header:
        spatial = [axis for axis, step in enumerate(header["space directions"]) if _is_step(step)][:3]
        steps = np.array([header["space directions"][axis] for axis in spatial], float)[:, :3]
    else:
        spatial = [axis for axis in range(count) if kinds[axis] in _SPATIAL_KINDS][:3]
        steps = np.diag(np.nan_to_num(header.get("spacings", np.ones(count)), nan=1.0)[spatial])
    if len(spatial) < 2:
        raise damaged(path, "it has fewer than two spatial axes")
    units = header.get("space units", ["mm"])
    if any(unit not in _MILLIMETRES for unit in units):
        raise damaged(path, "its unit of length is unknown")
    scale = np.array([_MILLIMETRES[unit] for unit in (units * 3)[: steps.shape[1]]])
    origin = np.nan_to_num(header.get("space origin", np.zeros(3))[: steps.shape[1]])
    matrix = space_to_ras(header.get("space", "LPS")) @ placed(steps * scale, origin * scale)
    volume = Volume.from_ijk_to_ras(arranged(array, [count - 1 - axis for axis in reversed(spatial)]), matrix)
    return Stored(volume, _fourth_axis(kinds), header)


def write_nrrd(path: Path, volume: Volume, fields: Mapping[str, str] | None = None) -> None:
    array = volume.array
    *steps, origin = (nrrd.format_vector(column) for column in (LPS_TO_RAS @ volume.grid.ijk_to_ras)[:3].T)
    channels = array.ndim == 4
    lines = [
        "NRRD0004",
        f"type: {_FLOAT_NAMES.get(array.dtype.name, array.dtype.name)}",
        f"dimension: {array.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, array.shape[::-1]))}",
        f"space directions: {'none ' * channels}{' '.join(steps)}",
        f"kinds: {'vector ' * channels}domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *(f"{key}:={_escaped(value)}" for key, value in (fields or {}).items()),
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode(errors="replace"))
        write_voxels(file, array, "gzip")


def _escaped(value: str) -> str:
    """NRRD can escape a line feed and a backslash; any other control character becomes a space."""
    return re.sub(r"[\x00-\x1f]", " ", value.replace("\\", "\\\\").replace("\n", "\\n"))


def _read_header(file: IO[bytes]) -> dict[str, Any]:
    """Free fields are split off here: pynrrd drops their accents and escapes."""
    raw = takewhile(bytes.strip, iter(lambda: file.readline(_MAX_HEADER_BYTES - file.tell()), b""))
    lines = [line.decode(errors="replace").rstrip("\r\n") for line in raw]
    pairs = [re.fullmatch(r"([^#:][^:]*):=(.*)", line) for line in lines]
    free = {pair[1]: re.sub(r"\\([n\\])", lambda m: m[1].replace("n", "\n"), pair[2]) for pair in pairs if pair}
    return free | nrrd.read_header([line for line, pair in zip(lines, pairs, strict=True) if not pair])


def _read_array(path: Path, file: IO[bytes], header: dict[str, Any]) -> np.ndarray:
    detached_or_offset = any(key.replace(" ", "") in ("datafile", "byteskip", "lineskip") for key in header)
    if detached_or_offset or header["type"] not in _TYPES or header["encoding"] not in ("raw", "gzip", "gz"):
        array = nrrd.read_data(header, file, str(path), index_order="C")
        return array.astype(array.dtype.newbyteorder("="))
    dtype = np.dtype(_TYPES[header["type"]]).newbyteorder(">" if header.get("endian") == "big" else "<")
    compressed = header["encoding"] != "raw"
    return read_voxels(path, gunzipped(file) if compressed else file, dtype, header["sizes"].tolist()[::-1], compressed)


def _is_step(vector: Any) -> bool:
    return vector is not None and bool(np.isfinite(vector).all())


def space_to_ras(space: str) -> np.ndarray:
    """Like ITK, take a space without anatomy for LPS."""
    initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
    signs = {"RAS": (1, 1), "LAS": (-1, 1)}.get(initials.upper()[:3], (-1, -1))
    return np.diag([*signs, 1.0, 1.0])


def _fourth_axis(kinds: list[str]) -> FourthAxis:
    if any("matrix" in kind for kind in kinds):
        return "tensor"
    return "channels" if any("vector" in kind or "color" in kind for kind in kinds) else "unknown"
