"""What the user has marked, by boxes or by painting, as one segment sees it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from levelseg.box import BINDING_SHARE, MAX_SEGMENTS, Box, Role, check_boxes, role_of, segment_names
from levelseg.errors import LevelSegError
from levelseg.kernels.window import resize
from levelseg.result import Segment, Segmentation, default_colour
from levelseg.volume import Grid, Window, bounds, hull, lengths, overlap, within

BINDING, RIM = 2, 1
"""Painted values: positive for the segment, negative against it. Everything outside a limit is -BINDING."""

# A stroke one voxel wide still marks a working voxel that is a few times larger.
_STROKE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Stroke:
    """One label of a seed map, cropped to its window of the image."""

    name: str
    window: Window
    mask: np.ndarray

    @property
    def role(self) -> Role:
        return role_of(self.name)

    def share_in(self, window: Window, shape: Sequence[int]) -> np.ndarray:
        """The share of each voxel that is painted, when `window` is divided into `shape`."""
        common = overlap(self.window, window)
        if common is None:
            return np.zeros(shape, np.float32)
        mask = np.zeros(lengths(window), bool)
        mask[within(common, window)] = self.mask[within(common, self.window)]
        return resize(mask, shape)


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks on `grid` for and against the segment `name`. Other segments' marks count against it."""

    name: str
    grid: Grid
    boxes: Sequence[Box]
    strokes: Sequence[Stroke] = ()

    def _hull(self, chosen: Sequence[Box | Stroke]) -> Window:
        return hull([m.window if isinstance(m, Stroke) else m.cover(self.grid)[0] for m in chosen])

    def _all(self) -> list[Box | Stroke]:
        return [*self.strokes, *self.boxes]

    @cached_property
    def extent(self) -> Window:
        """The window that holds the segment's own marks."""
        return self._hull([mark for mark in self._all() if mark.name == self.name])

    @cached_property
    def limit(self) -> Window | None:
        """The window that holds the limits, if there are any."""
        limits = [mark for mark in self._all() if mark.role == "limit"]
        return self._hull(limits) if limits else None

    @property
    def is_visible(self) -> bool:
        """Whether any of the segment's own marks is left by the limits and the later marks."""
        return any(mark.name == self.name for mark in self._all()) and bool((self.paint(self.extent) > 0).any())

    def count_against(self, window: Window) -> int:
        """How many marks in a window speak against the segment."""
        against = (mark for mark in self._all() if mark.name != self.name and mark.role != "limit")
        return sum(overlap(self._hull([mark]), window) is not None for mark in against)

    def without_limits(self) -> "Marks":
        boxes, strokes = [b for b in self.boxes if b.role != "limit"], [s for s in self.strokes if s.role != "limit"]
        return Marks(self.name, self.grid, boxes, strokes)

    def fingerprint(self) -> Hashable:
        """Equal for marks that say the same."""
        boxes = tuple((b.name, b.center.tobytes(), b.size.tobytes(), b.axes.tobytes()) for b in self.boxes)
        return self.name, boxes, tuple((s.name, str(s.window), np.packbits(s.mask).tobytes()) for s in self.strokes)

    def paint(self, window: Window | None = None, shape: Sequence[int] | None = None) -> np.ndarray:
        """The marks (int8) in a window of the grid, divided into `shape` voxels if given. Later ones win."""
        window = window or self.grid.whole
        native = self.grid.crop(window)
        grid = native if shape is None else native.resized(shape)
        painted = np.zeros(grid.shape, np.int8)
        allowed = np.zeros(grid.shape, bool) if any(mark.role == "limit" for mark in self._all()) else None
        least_share = min(0.5, max(_STROKE_SHARE, 0.5 * native.voxel_ml / grid.voxel_ml))
        for mark in self._all():
            sign = 1 if mark.name == self.name else -1
            if isinstance(mark, Stroke):
                layers = [(grid.whole, mark.share_in(window, grid.shape) >= least_share, BINDING)]
            else:
                layers = [(*mark.cover(grid), RIM), (*mark.cover(grid, BINDING_SHARE), BINDING)]
            for where, inside, strength in layers:
                if allowed is not None and mark.role == "limit":
                    allowed[where] |= inside
                else:
                    painted[where][inside] = sign * strength
        if allowed is not None:
            painted[~allowed] = -BINDING
        return painted


def read_marks(grid: Grid, boxes: Sequence[Box], seeds: Segmentation | None = None) -> dict[Segment, Marks]:
    """The segments that the user asks for, with the marks of each; refuses marks that cannot be followed."""
    check_boxes(boxes, grid)
    strokes = _strokes(grid, seeds) if seeds else []
    painted = {s.name: s for s in (seeds.segments if seeds else ())}
    names = list(dict.fromkeys([*(s.name for s in strokes if s.role == "object"), *segment_names(boxes)]))
    if not names:
        raise LevelSegError("There is no object box. Draw a box inside the structure and name it after its segment.")
    if len(names) > MAX_SEGMENTS:
        raise LevelSegError(f"The marks name {len(names):,} segments; the limit is {MAX_SEGMENTS}. Run them in parts.")
    found = {}
    # A label map keeps no names, so an earlier segmentation's values must stay.
    kept = {name: painted[name].label for name in names if name in painted}
    free = (label for label in count(1) if label not in kept.values())
    for name in names:
        label = kept.get(name) or next(free)
        marks = Marks(name, grid, boxes, strokes)
        if not marks.is_visible:
            raise LevelSegError(
                f"Every box of '{name}' lies outside the limit box or under a later box. Move or delete one of them."
            )
        colours = [painted[name].colour] if name in painted else [b.colour for b in boxes if b.name == name]
        found[Segment(label, name, colours[0] or default_colour(label))] = marks
    return found


def _strokes(grid: Grid, seeds: Segmentation) -> list[Stroke]:
    labels = seeds.labels.standard()
    if not labels.grid.matches(grid):
        raise LevelSegError("The seeds do not lie on the image's grid. Export them with the image as reference volume.")
    strokes = []
    if (used := bounds(labels.array)) is not None:
        for segment in seeds.segments:
            mask = labels.array[used] == segment.label
            if (inner := bounds(mask)) is not None:
                window = tuple(slice(u.start + i.start, u.start + i.stop) for u, i in zip(used, inner, strict=True))
                strokes.append(Stroke(segment.name, window, mask[inner].copy()))
    return strokes
