"""Made-up anatomy: organs, vessels, shells and folds, packed against neighbours that often look the same."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.interpolate import make_interp_spline

from levelseg.kernels.components import label_components
from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian
from levelseg.kernels.window import resize
from training.boxes.fields import Random, log_uniform, random_turn, smooth_noise
from training.boxes.scenes import Scene, acquire
from training.boxes.warping import bent_positions, warp

_SIDE = 80
Shape = Callable[[Random, int], np.ndarray]
"""Gives the depth, in voxels, below the surface of a shape that roughly fills a cube of the given side."""


def _ellipsoid(rng: Random, side: int, scale: float = 1.0, shift: float = 0.0) -> np.ndarray:
    radii = scale * side * 0.42 * np.array([1, rng.uniform(0.5, 1), rng.uniform(0.3, 0.9)])
    offsets = np.ix_(
        *(np.arange(side, dtype=np.float32) - np.float32(side * (0.5 + rng.uniform(-shift, shift))) for _ in range(3))
    )
    rows = (random_turn(rng, 120) / radii[:, None]).astype(np.float32)
    squares = [sum(w * o for w, o in zip(row, offsets, strict=True)) ** 2 for row in rows]
    radius = np.sqrt(np.sqrt(sum(s * s for s in squares))) if rng.random() < 0.2 else np.sqrt(sum(squares))
    return np.asarray((1 - radius) * np.float32(radii[1:].mean()))


def _organ(rng: Random, side: int) -> np.ndarray:
    depth = _ellipsoid(rng, side)
    if rng.random() < 0.3:
        depth = np.minimum(depth, -_ellipsoid(rng, side, rng.uniform(0.4, 0.9), 0.45))
    return depth + smooth_noise(rng, depth.shape, side * rng.uniform(0.15, 0.4)) * side * rng.uniform(0, 0.03)


def _lobes(rng: Random, side: int) -> np.ndarray:
    depth = np.max([_ellipsoid(rng, side, rng.uniform(0.4, 0.75), 0.18) for _ in range(rng.integers(2, 5))], axis=0)
    return np.asarray(
        depth + smooth_noise(rng, depth.shape, side * rng.uniform(0.08, 0.2)) * side * rng.uniform(0, 0.03)
    )


def _tube(rng: Random, side: int, branches: int = 1) -> np.ndarray:
    line, radius = np.zeros((side,) * 3, bool), max(1.5, side * log_uniform(rng, 0.03, 0.13))
    for _ in range(branches):
        count = rng.integers(3, 9)
        direction = random_turn(rng, 120 if rng.random() < 0.5 else 10)[rng.integers(3)]
        knots = np.outer(np.linspace(-0.42, 0.42, count), direction) + rng.normal(
            0, log_uniform(rng, 0.02, 0.2), (count, 3)
        )
        knots[count // 2] *= branches == 1
        points = make_interp_spline(np.linspace(0, 1, count), knots, 2)(np.linspace(0, 1, 4 * side))
        line[tuple(np.clip((points.T + 0.5) * side, radius, side - 1 - radius).astype(int))] = True
    swelling = smooth_noise(rng, line.shape, side * rng.uniform(0.1, 0.4)) * rng.uniform(0, 0.25)
    return np.asarray(radius * (1 + swelling) - distance_to(line, (1.0, 1.0, 1.0)))


def _branched(rng: Random, side: int) -> np.ndarray:
    return np.maximum(_tube(rng, side, int(rng.integers(2, 4))), _ellipsoid(rng, side, rng.uniform(0.3, 0.7), 0.1))


def _shell(rng: Random, side: int) -> np.ndarray:
    wall = max(1.3, side * rng.uniform(0.03, 0.07))
    return np.minimum(wall - np.abs(_ellipsoid(rng, side) - wall), _ellipsoid(rng, side, 1.3, 0.35))


def _pair(rng: Random, side: int) -> np.ndarray:
    one = np.roll(_ellipsoid(rng, side, rng.uniform(0.35, 0.55), 0.08), side // 4, axis=2)
    return np.maximum(one, np.roll(one[:, :, ::-1], rng.integers(-3, 4), axis=0))


def _folded(rng: Random, side: int) -> np.ndarray:
    outline = _ellipsoid(rng, side, 1.1)
    folds = smooth_noise(rng, outline.shape, side * rng.uniform(0.04, 0.12)) * side * 0.05
    return np.minimum(outline, folds + 0.5 * outline - side * 0.02)


_SHAPES: dict[Shape, float] = {
    _organ: 0.42,
    _lobes: 0.19,
    _pair: 0.04,
    _tube: 0.16,
    _branched: 0.07,
    _shell: 0.05,
    _folded: 0.07,
}


def _tissue(rng: Random, depth: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """One structure's intensities: a level, and perhaps texture, zones, a wall, a core or inclusions."""
    tissue = np.full(depth.shape, rng.choice(palette) + rng.normal(0, 0.1), np.float32)
    if rng.random() < 0.6:
        tissue += log_uniform(rng, 0.02, 0.35) * smooth_noise(rng, depth.shape, log_uniform(rng, 1.5, 16))
    if rng.random() < 0.25:
        zone = smooth_noise(rng, depth.shape, len(depth) * rng.uniform(0.2, 0.5)) + rng.uniform(0, 2) * (
            2 * depth / max(depth.max(), 1) - 0.5
        )
        tissue += rng.normal(0, 0.6) * np.clip(5 * zone, 0, 1)
    if rng.random() < 0.3:
        tissue += rng.normal(0, 0.6) * np.clip(rng.uniform(1, max(2, 0.5 * depth.max())) - depth, 0, 1)
    if rng.random() < 0.3:
        spots = smooth_noise(rng, depth.shape, log_uniform(rng, 3, 14)) - rng.uniform(0.5, 2)
        tissue += rng.normal(0, 0.9) * np.clip(np.minimum(3 * spots, depth - 1.5), 0, 1)
    return tissue


def _anatomy(rng: Random) -> tuple[np.ndarray, np.ndarray, dict[int, int]]:
    """Intensities, labels, and each large structure near the middle with its size before others covered it."""
    palette = np.r_[rng.normal(0, 0.6, rng.integers(2, 6)), rng.normal(0, 2.5, rng.integers(2))]
    filler = rng.choice(palette) if rng.random() < 0.5 else rng.normal(0, 1)
    shape = (_SIDE,) * 3
    image = np.float32(filler) + log_uniform(rng, 0.03, 0.5) * smooth_noise(rng, shape, log_uniform(rng, 2, 12))
    for _ in range(rng.integers(4)):  # Sheets and masses of muscle, fat or air, which fill the space between organs.
        mass = np.clip(6 * (smooth_noise(rng, shape, log_uniform(rng, 6, 25)) - rng.uniform(-0.3, 0.8)), 0, 1)
        image += np.float32(0.85) * mass * (np.float32(rng.choice(palette)) - image)
    labels = np.zeros(shape, np.uint8)
    count, central = int(rng.integers(16, 44) if rng.random() < 0.85 else rng.integers(5, 12)), {}
    seam_chance = rng.uniform(0.1, 1)
    for label in range(1, count + 1):
        is_central = count - label in (0, 1, 4)
        side = int(rng.uniform(46, 80) if is_central else log_uniform(rng, 22, 90))
        make = list(_SHAPES)[rng.choice(len(_SHAPES), p=list(_SHAPES.values()))]
        # Large shapes are smooth enough to be drawn smaller.
        drawn = min(side, 60 if make is _folded else 34)
        depth = side / drawn * resize(make(rng, drawn), (side,) * 3)
        corner = ((_SIDE - side) / 2 + rng.uniform(-1, 1, 3) * (17 if is_central else 29)).astype(int)
        where = tuple(slice(max(c, 0), min(c + side, _SIDE)) for c in corner)
        depth = depth[tuple(slice(w.start - c, w.stop - c) for w, c in zip(where, corner, strict=True))]
        if rng.random() < seam_chance:
            gaps = np.clip(smooth_noise(rng, depth.shape, 14) + rng.uniform(0, 1.5), 0, 1.5)
            seam = np.clip(depth + gaps * rng.uniform(0.7, 2.5), 0, 1)
            image[where] += seam * (filler - image[where])
            labels[where][seam > 0.7] = 0
        image[where] += np.clip(depth + 0.5, 0, 1) * (_tissue(rng, depth, palette) - image[where])
        labels[where][depth > 0] = label
        if is_central:
            central[label] = int((depth > 0).sum())
    return image, labels, central


def synthetic_scenes(rng: Random) -> Iterator[Scene]:
    """Up to three structures of one made-up body."""
    image, labels, central = _anatomy(rng)
    positions = bent_positions(rng, image.shape, np.eye(3), np.full(3, _SIDE / 2), rng.uniform(0.3, 2))
    image, labels = warp(image[None], positions), warp(labels[None], positions, nearest=True)[0]
    for label, drawn in central.items():
        pieces, sizes = label_components(labels == label)
        if sizes.sum() < max(800, 0.6 * drawn):
            continue
        truth = gaussian(np.isin(pieces, np.flatnonzero(sizes > 0.3 * sizes.max())).astype(np.float32), (0.5,) * 3)
        scene = acquire(rng, image, truth, np.ones(3), harshness=1)
        if _stands_out(scene):
            yield scene


def _stands_out(scene: Scene) -> bool:
    """Nobody outlines a structure whose surface shows nowhere."""
    smooth = gaussian(scene.image.array, (1.0,) * 3)
    change = np.abs(np.diff(smooth, axis=1))[:, :, 1:] + np.abs(np.diff(smooth, axis=2))[:, 1:]
    truth = scene.truth[:, 1:, 1:]
    surface, deep = change[(truth > 0.25) & (truth < 0.75)], change[truth > 0.97]
    return surface.size > 50 and (deep.size < 50 or np.quantile(surface, 0.7) > 1.7 * np.median(deep))
