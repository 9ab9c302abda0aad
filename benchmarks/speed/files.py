"""LevelSeg's own reading and writing, timed in a child."""

from functools import partial
from pathlib import Path

from benchmarks.speed.child import Figures, timed
from levelseg.io.images import read_volume, write_volume


def levelseg_files(source: Path, target: Path | None) -> Figures:
    """Read `source` or, with a `target`, write it there."""
    volume = read_volume(source)
    if target:
        return {"seconds": timed(partial(write_volume, target, volume)), "bytes": target.stat().st_size}
    del volume
    return {"seconds": timed(partial(read_volume, source))}
