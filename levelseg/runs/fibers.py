"""Fibre bundle segmentation, as files describe it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from levelseg.errors import LevelSegError
from levelseg.io.markups import read_boxes
from levelseg.io.streamlines import STREAMLINE_SUFFIXES, write_streamlines
from levelseg.io.tensors import gradient_files, read_tensors
from levelseg.runs.run import Extra, Loaded, files_of
from levelseg.settings.fibers import FiberSettings

if TYPE_CHECKING:
    from levelseg.fibers.result import FiberResult


@dataclass(frozen=True)
class FiberJob:
    """`order`, `frame`, `bval` and `bvec` are as for `read_tensors`."""

    name: ClassVar[str] = "fibers"
    tensors: Path
    boxes: Sequence[Path] = ()
    settings: FiberSettings = field(default_factory=FiberSettings)
    order: str | None = None
    frame: str | None = None
    bval: Path | None = None
    bvec: Path | None = None

    def files(self) -> list[Path]:
        return files_of(self.tensors, *self.boxes, *gradient_files(self.tensors, self.bval, self.bvec))

    def load(self) -> Loaded:
        if not self.boxes:
            raise LevelSegError("Nothing says which bundle to segment. Give --boxes.")
        boxes = read_boxes(*self.boxes)
        tensors = read_tensors(self.tensors, order=self.order, frame=self.frame, bval=self.bval, bvec=self.bvec)
        from levelseg.fibers.session import segment_fibers

        return Loaded(lambda progress: segment_fibers(tensors, boxes, self.settings, progress), tensors, boxes=boxes)


def streamline_output(path: Path | None) -> Extra:
    return Extra(
        path,
        STREAMLINE_SUFFIXES,
        lambda target, result: write_streamlines(target, cast("FiberResult", result).streamlines()),
    )
