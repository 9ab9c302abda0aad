"""Model files: a zip of one JSON header and plain arrays. Reading one never runs code from it."""

import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.outputs import staged

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20
MAX_ARRAYS = 10_000
_HEADER = "model.json"
_MAX_HEADER_BYTES = 4 * 2**20


def write_model(path: str | Path, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write atomically. The same model gives the same bytes."""
    stored = {name: np.asarray(array, array.dtype.newbyteorder("<")) for name, array in arrays.items()}
    layout = {name: {"dtype": array.dtype.str, "shape": array.shape} for name, array in stored.items()}
    header = {"format": FORMAT_VERSION, "kind": kind, "meta": dict(meta), "arrays": layout}
    with staged() as stage, zipfile.ZipFile(stage(path), "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1), zipfile.ZIP_DEFLATED)
        for name, array in stored.items():
            archive.writestr(zipfile.ZipInfo(f"arrays/{name}"), array.tobytes(), zipfile.ZIP_DEFLATED)


def read_model(path: str | Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The metadata and the arrays, which are writable and finite."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_ARRAYS or sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise LevelSegError(f"The model '{path}' unpacks to over {MAX_BYTES >> 20} MiB. Choose another file.")
            with archive.open(_HEADER) as file:
                header = json.loads(file.read(_MAX_HEADER_BYTES))
            if header["format"] > FORMAT_VERSION:
                raise LevelSegError(f"The model '{path}' comes from a newer LevelSeg. Update LevelSeg to use it.")
            if header["kind"] != kind:
                raise LevelSegError(f"'{path}' is not a {kind} model. Choose another file.")
            arrays = {name: _read_array(archive, name, **layout) for name, layout in header["arrays"].items()}
            return dict(header["meta"]), arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise LevelSegError(f"Cannot read the model '{path}': {error.strerror}. Check the path.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise damaged(path) from error


def damaged(path: str | Path) -> LevelSegError:
    return LevelSegError(f"'{path}' is damaged or is not a LevelSeg model. Copy it again, or train it again.")


def _read_array(archive: zipfile.ZipFile, name: str, dtype: str, shape: list[int]) -> np.ndarray:
    kind, entry = np.dtype(dtype), archive.getinfo(f"arrays/{name}")
    if kind.kind not in "biuf" or entry.file_size != math.prod(shape) * kind.itemsize:
        raise ValueError(f"Array {name} does not match its description.")
    with archive.open(entry) as file:
        array = np.frombuffer(file.read(entry.file_size), kind).reshape(shape).astype(kind.newbyteorder("="))
    if not np.isfinite(array).all():
        raise ValueError(f"Array {name} is not finite.")
    return array
