"""A DICOM series as the rest of the program sees it. pydicom loads only when headers are read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from levelseg.errors import LevelSegError
from levelseg.io.formats import IMAGE_SUFFIXES, suffix_of

MAX_FILES = 200_000
"""Files under one DICOM folder."""


@dataclass(frozen=True)
class PlainPixels:
    """Where in its file an uncompressed slice starts, and how its values are stored."""

    offset: int
    dtype: str
    unused_bits: int


@dataclass(frozen=True)
class Frame:
    """One slice: where it is stored, and where its header puts it (LPS, mm)."""

    file: Path
    index: int
    number: int
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    shape: tuple[int, ...]
    thickness: float
    rescale: tuple[float, float]
    moment: tuple[float, ...]
    """Orders the slices that share a position: time point, echo, acquisition."""
    plain: PlainPixels | None = None


@dataclass(frozen=True, repr=False)
class Series:
    """Slices that belong together. `summary` holds numbers and words of our own, and nothing about the patient."""

    folder: Path
    frames: tuple[Frame, ...]
    summary: str
    study: int
    """Counts the folder's studies from 1."""
    sequences: tuple[str, ...]
    """Which of t1, t1c, t2 and flair the headers show: none, one, or two if its name and its timing disagree."""
    derived: bool

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(frame.file for frame in self.frames))

    def __str__(self) -> str:
        return f"{self.folder} ({self.summary})"

    __repr__ = __str__


def is_dicom(path: Path) -> bool:
    """By its signature or, in an old file without one, by a first tag of group 2 or 8."""
    if suffix_of(path) in IMAGE_SUFFIXES:
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def files_under(path: Path) -> list[Path]:
    """The file itself, or the files in a folder and its subfolders, but none that are hidden."""
    if not path.is_dir():
        return [path]
    files: list[Path] = []
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += (file for name in names if not name.startswith(".") and (file := Path(folder, name)).is_file())
        if len(files) > MAX_FILES:
            raise LevelSegError(f"'{path}' holds more than {MAX_FILES:,} files. Give the folder of one study.")
    return sorted(files)


def list_series(path: str | Path) -> list[Series]:
    """The image series in a folder or a file, in the order of their numbers."""
    from levelseg.io.dicom.headers import scan

    return scan(Path(path))


def listing(found: Sequence[Series]) -> str:
    return "".join(f"\n  {position}: {series.summary}" for position, series in enumerate(found, 1))


def choose_series(path: Path, position: int | None = None) -> Series:
    found = list_series(path)
    if not found:
        raise LevelSegError(f"'{path}' holds no DICOM images with a position. Give a series' folder or an image file.")
    if (position is None and len(found) > 1) or (position is not None and not 1 <= position <= len(found)):
        raise LevelSegError(f"'{path}' holds {len(found)} series. Choose one with --series N:{listing(found)}")
    series = found[(position or 1) - 1]
    if path.is_file() and len(series.frames) == 1 and _has_siblings(path):
        raise LevelSegError(f"'{path.parent}' holds more DICOM files than the one slice given. Give the folder.")
    return series


def _has_siblings(file: Path) -> bool:
    return any(other.name != file.name and other.is_file() and is_dicom(other) for other in file.parent.iterdir())
