"""Undo and redo for one segmentation. Slicer's own history would also roll back the user's other segments."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from levelseg.worker.protocol import Found, Inputs, Region, Run
from LevelSegLib.nodes import Node
from LevelSegLib.rois import Saved

MAX_STATES = 30


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished run: where its segments went, what the core `found`, and the `notes` that the user should read."""

    segmentation: Node
    volume: Node
    segment_ids: dict[str, str]
    found: Found
    notes: tuple[str, ...]
    inputs: Inputs
    run: Run
    to_world: np.ndarray

    @property
    def volumes_ml(self) -> dict[str, float]:
        return {region.segment.name: region.volume_ml for region in self.found.regions}


@dataclass(frozen=True, eq=False)
class State:
    """A module's segments, in their node's coordinates, with the boxes and the run that gave them."""

    regions: tuple[Region, ...]
    boxes: tuple[Saved, ...]
    outcome: Outcome | None = None

    def renamed(self, old: str, new: str) -> Self:
        regions = (
            replace(r, segment=replace(r.segment, name=new)) if r.segment.name == old else r for r in self.regions
        )
        boxes = (box._replace(name=new) if box.name == old else box for box in self.boxes)
        return replace(self, regions=tuple(regions), boxes=tuple(boxes))


class History:
    def __init__(self) -> None:
        self.past: list[State] = []
        self.future: list[State] = []

    @property
    def present(self) -> State | None:
        return self.past[-1] if self.past else None

    def record(self, state: State) -> None:
        self.past, self.future = [*self.past, state][-MAX_STATES:], []

    def back(self) -> State:
        self.future.append(self.past.pop())
        return self.past[-1]

    def forward(self) -> State:
        self.past.append(self.future.pop())
        return self.past[-1]

    def rename(self, old: str, new: str) -> None:
        self.past, self.future = ([state.renamed(old, new) for state in states] for states in (self.past, self.future))
