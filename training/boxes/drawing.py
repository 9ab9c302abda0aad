"""Simulated users. Their habits vary so widely that the network has to read the image."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans

from levelseg.box import Box
from levelseg.kernels.distance import distance_to
from levelseg.marks import Stroke
from levelseg.volume import Grid, Window, bounds, lengths
from training.boxes.fields import Random, log_uniform

OBJECT = "object"


@dataclass(frozen=True)
class Habit:
    """Lengths are shares of the structure's extent."""

    objects: int = 4
    backgrounds: int = 6
    size: float = 0.25
    spread: bool = True  # evenly through the structure, or anywhere in it
    care: float = 0.3  # the share of the usual depth that boxes keep from the surface
    overshoot: float = 1.0  # how much larger than would fit the object boxes are drawn
    distance: tuple[float, float] = (0.06, 0.15)  # of the background boxes, in diagonals
    one_side: bool = False
    slices: int = 0  # flat marks on so many slices, or boxes with depth
    strokes: bool = False
    limit: float | None = None  # a limit box with this margin
    cut: float = 0.0  # how far one face of the limit lies inside the structure


HABITS = {
    "spread boxes": Habit(),
    "flat rectangles": Habit(slices=2, size=0.3),
    "sticking out": Habit(care=0, size=0.5, overshoot=1.5),
    "only a few": Habit(objects=1, backgrounds=2, size=0.35),
    "background far away": Habit(distance=(0.3, 0.6)),
    "background on one side": Habit(backgrounds=3, one_side=True),
    "no background": Habit(backgrounds=0),
    "painted strokes": Habit(slices=3, strokes=True),
    "limit and one box": Habit(objects=1, backgrounds=0, size=0.2, limit=0.1),
}


def random_habit(rng: Random) -> Habit:
    near = rng.uniform(0.03, 0.09)
    habit = Habit(
        objects=int(rng.choice([3, 4, 4, 4, 5, 6])),
        backgrounds=int(rng.integers(4, 9)),
        size=rng.uniform(0.18, 0.33),
        care=rng.uniform(0.1, 0.45),
        distance=(near, near + rng.uniform(0.06, 0.12)),
    )
    if rng.random() < 0.35:
        return habit
    far = log_uniform(rng, 0.02, 0.4)
    changes: list[tuple[float, dict]] = [
        (0.3, {"objects": int(rng.integers(1, 4)), "backgrounds": int(rng.integers(1, 5))}),
        (0.3, {"spread": False}),
        (0.4, {"size": log_uniform(rng, 0.08, 0.6)}),
        (0.12, {"care": 0.0, "overshoot": rng.uniform(1.0, 1.9)}),
        (0.1, {"care": 0.0, "overshoot": rng.uniform(1.0, 1.6), "size": 0.8, "objects": int(rng.integers(1, 4))}),
        (0.3, {"distance": (far, 2 * far)}),
        (0.12, {"one_side": True}),
        (0.15, {"backgrounds": 0}),
        (0.2, {"slices": int(rng.integers(1, 4))}),
        (0.12, {"slices": int(rng.integers(1, 4)), "strokes": True}),
        (0.12, {"limit": log_uniform(rng, 0.01, 0.35), "objects": int(rng.choice([1, 1, 3])), "backgrounds": 0}),
        (0.03, {"limit": log_uniform(rng, 0.05, 1), "cut": rng.uniform(0.05, 0.4)}),
    ]
    for chance, change in changes:
        if rng.random() < chance:
            habit = replace(habit, **change)
    return habit


class User:
    """Marks one structure."""

    def __init__(self, truth: np.ndarray, grid: Grid, rng: Random) -> None:
        self.truth, self.grid, self.rng = truth, grid, rng
        self.window = bounds(truth) or ()
        self.extent = lengths(self.window) * grid.spacing
        self.depth, self.gap = distance_to(~truth, grid.spacing), distance_to(truth, grid.spacing)

    def draw(self, habit: Habit) -> tuple[list[Box], list[Stroke]]:
        depths = self.depth[self.truth]
        diagonal = min(float(np.linalg.norm(self.extent)), float(self.gap.max()) / habit.distance[1])
        near, far = (share * diagonal for share in habit.distance)
        deep = self.depth >= np.quantile(depths, self.rng.uniform(0.6, 0.8) if habit.spread else 0.4)
        around = (self.gap > near) & (self.gap <= max(far, self.grid.spacing.max()))
        sides = [
            (OBJECT, habit.objects, deep, self.depth > habit.care * np.median(depths)),
            (
                "background",
                habit.backgrounds,
                self._one_side(around) if habit.one_side else around,
                self.gap > 0.35 * near,
            ),
        ]
        boxes, strokes, planes = [], [], self._planes(deep, habit.slices)
        for name, count, places, allowed in sides:
            for turn, plane in enumerate(planes):
                share = (count + len(planes) - 1 - turn) // len(planes) if name != OBJECT else -(-count // len(planes))
                for centre in self._centres(places & plane if habit.slices else places, share, habit.spread):
                    room = allowed & plane if habit.slices else allowed
                    if habit.strokes:
                        strokes.append(self._stroke(name, centre, room))
                        continue
                    sizes = habit.size * self.extent * np.exp(self.rng.normal(0, 0.12 if habit.spread else 0.4, 3))
                    box = self._box(name, centre, room, sizes)
                    is_thick = box.size > 1.01 * self.grid.spacing
                    boxes.append(
                        replace(box, size=box.size * np.where(is_thick & (name == OBJECT), habit.overshoot, 1))
                    )
        if habit.limit is not None:
            tight = Box.from_window("limit", self.grid, self.window)
            margins = habit.limit * self.extent * self.rng.uniform(0.3, 1.7, (2, 3))
            if habit.cut:
                margins.flat[self.rng.integers(6)] = -habit.cut * self.extent.min()
            center = tight.center + tight.axes @ (margins[1] - margins[0]) / 2
            boxes.append(replace(tight, center=center, size=tight.size + margins.sum(axis=0)))
        return boxes, strokes

    def correct(self, result: np.ndarray) -> Box | None:
        """A box where the result is most wrong, which stays on the true side of the surface."""
        wrong = result != self.truth
        if (window := bounds(wrong, 1)) is None:
            return None
        errors = [(wrong & side)[window] for side in (self.truth, ~self.truth)]
        thickness = np.max([distance_to(~error, self.grid.spacing) for error in errors], axis=0)
        places = np.argwhere(thickness >= thickness.max() * self.rng.uniform(0.85, 1))
        centre = np.add(self.rng.choice(places), [s.start for s in window])
        size = np.full(3, min(thickness.max(), self.extent.max()) * self.rng.uniform(2, 5))
        if self.rng.random() < 0.15:
            size[self.rng.integers(3)] = 0
        is_missed = self.truth[tuple(centre)]
        return self._box(OBJECT if is_missed else "background", centre, self.truth == is_missed, size)

    def _one_side(self, places: np.ndarray) -> np.ndarray:
        direction = self.rng.normal(size=3) * self.grid.spacing
        offsets = np.ix_(
            *(np.arange(n) - (s.start + s.stop) / 2 for n, s in zip(places.shape, self.window, strict=True))
        )
        along = sum(w * offset for w, offset in zip(direction, offsets, strict=True))
        return np.asarray(places & (along > 0.25 * np.abs(direction) @ lengths(self.window)))

    def _planes(self, deep: np.ndarray, count: int) -> list[np.ndarray]:
        """Masks of the slices that the user draws on, parallel or crossing."""
        if not count:
            return [deep]
        planes, is_parallel = [], self.rng.random() < 0.6
        first = int(np.argmax(self.grid.spacing * self.rng.uniform(1, 1.3, 3)))
        for turn, centre in enumerate(self._centres(deep, count, spread=True)):
            axis = first if is_parallel else (first + turn) % 3
            planes.append(np.zeros_like(deep))
            np.moveaxis(planes[-1], axis, 0)[centre[axis]] = True
        return planes

    def _centres(self, places: np.ndarray, count: int, spread: bool) -> list[np.ndarray]:
        indices = np.flatnonzero(places)
        if not count or not len(indices):
            return []
        voxels = np.column_stack(np.unravel_index(self.rng.choice(indices, 400), places.shape))
        if not spread:
            return list(voxels[:count])
        points = voxels * self.grid.spacing
        means = kmeans(points, count, iter=1, thresh=1e-2 * self.extent.min(), rng=self.rng)[0]
        return [voxels[np.square(points - mean).sum(axis=1).argmin()] for mean in means]

    def _box(self, name: str, centre: np.ndarray, allowed: np.ndarray, sizes: np.ndarray) -> Box:
        """Swell a box from `centre`, all faces at one pace, each stopping where `allowed` ends."""
        most = np.maximum(sizes / self.grid.spacing, 1)
        window = [slice(c, c + 1) for c in centre.tolist()]
        moves = sorted(
            (n / most[axis], axis, side) for axis in range(3) for side in (0, 1) for n in range(1, int(most[axis]))
        )
        for _, axis, side in moves:
            now = window[axis]
            layer = now.stop if side else now.start - 1
            if 0 <= layer < allowed.shape[axis] and now.stop - now.start + 1 <= most[axis]:
                face: Window = (*window[:axis], slice(layer, layer + 1), *window[axis + 1 :])
                if allowed[face].all():
                    window[axis] = slice(min(now.start, layer), max(now.stop, layer + 1))
        return Box.from_window(name, self.grid, tuple(window))

    def _stroke(self, name: str, centre: np.ndarray, room: np.ndarray) -> Stroke:
        """A wandering line in the slice `room`, as wide as a small brush."""
        line = np.zeros_like(room)
        in_plane = (lengths(bounds(room) or self.window) > 1) / self.grid.spacing * self.grid.spacing.min()
        place, heading = centre.astype(float), self.rng.normal(size=3)
        line[tuple(centre)] = True
        for _ in range(int(self.rng.uniform(0.4, 1.2) * self.extent.mean() / self.grid.spacing.min())):
            heading = heading / np.linalg.norm(heading * (in_plane > 0) + 1e-9) + self.rng.normal(0, 0.15, 3)
            ahead = np.clip(place + heading * in_plane, 0, np.subtract(room.shape, 1))
            if room[tuple(np.rint(ahead).astype(int))]:
                place = ahead
                line[tuple(np.rint(place).astype(int))] = True
            else:
                heading = self.rng.normal(size=3)
        window = bounds(line, 8) or ()
        brush = self.rng.uniform(0.01, 0.05) * self.extent.mean()
        mask = (distance_to(line[window], self.grid.spacing) <= brush) & room[window] | line[window]
        line[window] = mask
        window = bounds(line) or ()
        return Stroke(name, window, line[window].copy())
