"""Streamlines as legacy VTK polylines, which Slicer opens as a model and SlicerDMRI as a fibre bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from levelseg.io.outputs import check_format, staged

STREAMLINE_SUFFIXES = (".vtk",)


@dataclass(frozen=True, eq=False)
class Streamlines:
    """Each line's points in RAS millimetres, and the label of its segment."""

    lines: Sequence[np.ndarray]
    labels: Sequence[int]


def write_streamlines(path: str | Path, streamlines: Streamlines) -> None:
    """Write the lines in RAS, as the title line tells Slicer, with their labels as the cell scalars `segment`."""
    check_format(path, STREAMLINE_SUFFIXES)
    lengths = np.array([len(line) for line in streamlines.lines], int)
    points = np.concatenate([np.empty((0, 3), np.float32), *streamlines.lines])
    cells = np.insert(np.arange(len(points)), np.cumsum(lengths) - lengths, lengths)
    sections = {
        f"POINTS {len(points)} float": points.astype(">f4"),
        f"LINES {len(lengths)} {len(cells)}": cells.astype(">i4"),
        f"CELL_DATA {len(lengths)}\nSCALARS segment int 1\nLOOKUP_TABLE default": np.array(streamlines.labels, ">i4"),
    }
    with staged() as stage, stage(path).open("wb") as file:
        file.write(b"# vtk DataFile Version 4.2\nLevelSeg streamlines. SPACE=RAS\nBINARY\nDATASET POLYDATA\n")
        for heading, values in sections.items():
            if values.size:
                file.write(b"%s\n%s\n" % (heading.encode(), values.tobytes()))
