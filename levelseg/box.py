"""Boxes that a user draws, what their names mean, and the voxels that they cover."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.volume import Grid, Window

MAX_BOXES = 1000
MAX_SEGMENTS = 250
BINDING_SHARE = 0.5
"""The share of each side, about the centre, within which a box is obeyed whatever the image shows."""

Role = Literal["object", "background", "limit"]
Colour = tuple[float, float, float]


def role_of(name: str) -> Role:
    """`background` and `limit` count in any letter case, and with the number or the "Copy" that Slicer appends."""
    match = re.fullmatch(r"(background|limit)([ _-]*\d+| copy)*", name.strip().casefold())
    if not match:
        return "object"
    return "background" if match[1] == "background" else "limit"


@dataclass(frozen=True, eq=False)
class Box:
    """A box in the world (RAS, mm). `size` holds full lengths along the columns of `axes`."""

    name: str
    center: np.ndarray
    size: np.ndarray
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    colour: Colour | None = None

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise LevelSegError("A box has no name. Name it after its segment, or 'background' or 'limit'.")
        for attribute, shape in (("center", (3,)), ("size", (3,)), ("axes", (3, 3))):
            value = np.array(getattr(self, attribute), dtype=np.float64)
            if value.shape != shape or not np.isfinite(value).all():
                raise LevelSegError(f"Box '{self.name}' has no valid {attribute}. Draw it again.")
            object.__setattr__(self, attribute, value)
        if (self.size < 0).any() or abs(np.linalg.det(self.axes)) < 1e-3:
            raise LevelSegError(f"Box '{self.name}' has a negative size or parallel axes. Draw it again.")

    @classmethod
    def from_window(cls, name: str, grid: Grid, window: Window) -> Self:
        """The box that covers exactly the voxels of `array[window]`."""
        part = grid.crop(window)
        center = part.to_world((np.array(part.shape) - 1) / 2)
        return cls(name, center, part.spacing * part.shape, part.affine[:3, :3] / part.spacing)

    @property
    def role(self) -> Role:
        return role_of(self.name)

    def cover(self, grid: Grid, share: float = 1.0) -> tuple[Window, np.ndarray]:
        """A window of `grid`, and the voxels in it whose centres lie in the central `share` of the box.

        Every side counts as at least one voxel long, so a flat box takes one slice. Both are empty off the grid.
        """
        to_box = np.linalg.solve(self.axes, grid.affine[:3, :3])
        half = np.maximum(self.size * share, np.abs(to_box).max(axis=1)) / 2
        # The nudge settles a face that passes through voxel centres, the same way in any axis order.
        middle = grid.to_index(self.center + np.array([1.0, 1.3, 1.7]) * 1e-3 * grid.spacing.min())
        reach = np.abs(np.linalg.inv(to_box)) @ half
        low = np.clip(np.ceil(middle - reach), 0, grid.shape).astype(int)
        high = np.clip(np.floor(middle + reach) + 1, low, grid.shape).astype(int)
        offsets = np.ix_(*(np.arange(a, b) - m for a, b, m in zip(low, high, middle, strict=True)))
        inside = np.ones(high - low, bool)
        for row, limit in zip(to_box, half, strict=True):
            # Leaving out the axes that a side does not cross keeps an upright box's test one-dimensional.
            along = sum(w * offset for w, offset in zip(row, offsets, strict=True) if abs(w) > 1e-6 * abs(row).max())
            inside &= np.abs(along) <= limit
        return tuple(map(slice, low.tolist(), high.tolist())), inside


def covered(boxes: Sequence[Box], grid: Grid, share: float = 1.0) -> np.ndarray:
    """The mask of the voxels that any of the boxes covers."""
    mask = np.zeros(grid.shape, bool)
    for box in boxes:
        window, inside = box.cover(grid, share)
        mask[window] |= inside
    return mask


def segment_names(boxes: Sequence[Box]) -> list[str]:
    """The names of the object boxes, in order of first use. A segment's label is its position, from 1."""
    return list(dict.fromkeys(box.name for box in boxes if box.role == "object"))


def check_boxes(boxes: Sequence[Box], grid: Grid) -> None:
    """Refuse too many boxes, and any box that misses the image."""
    if len(boxes) > MAX_BOXES:
        raise LevelSegError(f"There are {len(boxes):,} boxes; the limit is {MAX_BOXES:,}. Use a label map as seeds.")
    for number, box in enumerate(boxes, 1):
        if not box.cover(grid)[1].any():
            raise LevelSegError(
                f"Box {number} ('{box.name}') lies outside the image. Move or delete it, "
                "and check that the boxes were drawn on this image."
            )
