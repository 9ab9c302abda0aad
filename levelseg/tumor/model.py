"""A tumour model of either preset, and its file."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.models import damaged, read_model, write_model
from levelseg.io.names import SEQUENCES
from levelseg.tumor.cascade.model import Cascade
from levelseg.tumor.paper import Statistics

_KIND = "tumour"
_LAYOUT = 1
"""Counts changes to the features and stages, on which a file's numbers depend."""
_SHIPPED = Path(__file__).parents[1] / "data" / "models"


@dataclass(frozen=True, eq=False)
class TumorModel:
    """`divides` says whether its training labels told the parts apart, and `cases` how many there were."""

    method: Cascade | Statistics
    sequences: tuple[str, ...]
    divides: bool
    cases: int

    @property
    def preset(self) -> str:
        return "default" if isinstance(self.method, Cascade) else "paper"


def shipped_model(preset: str) -> Path:
    return _SHIPPED / f"tumor-{preset}.model"


def write_tumor_model(path: Path, model: TumorModel) -> None:
    meta = {"layout": _LAYOUT} | {name: getattr(model, name) for name in ("preset", "sequences", "divides", "cases")}
    groups = model.method.to_groups().items()
    write_model(path, _KIND, meta, {f"{group}/{name}": a for group, arrays in groups for name, a in arrays.items()})


def read_tumor_model(path: Path) -> TumorModel:
    meta, arrays = read_model(path, _KIND)
    groups: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        groups[group][name] = array
    try:
        if meta["layout"] > _LAYOUT:
            raise LevelSegError(f"The model '{path}' comes from a newer LevelSeg. Update LevelSeg to use it.")
        sequences = tuple(meta["sequences"])
        if not sequences or sequences != tuple(name for name in SEQUENCES if name in sequences):
            raise damaged(path)
        known = dict(groups)
        method = Statistics.from_groups(known, sequences) if meta["preset"] == "paper" else Cascade.from_groups(known)
        return TumorModel(method, sequences, bool(meta["divides"]), int(meta["cases"]))
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        raise damaged(path) from error
