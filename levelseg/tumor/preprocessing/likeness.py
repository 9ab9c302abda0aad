"""How much the detail within a brain resembles the atlas's, or another sequence's."""

from dataclasses import dataclass

import numpy as np

from levelseg.kernels.registration import sample, weighted_products
from levelseg.tumor.preprocessing.landmarks import interior, interior_priors, local_mean
from levelseg.tumor.preprocessing.scan import Scan

_FEWEST_POINTS = 1000
_MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
# Against white matter: brighter by this much than in the other sequence, as a vessel with contrast agent is.
_ENHANCEMENT = 0.3


@dataclass(frozen=True)
class Anatomy:
    """The regression of a scan's detail on the tissue priors.

    `fluid` and `grey` are those tissues' contrasts with white matter, in standard deviations of the detail.
    """

    correlation: float = 0.0
    fluid: float = 0.0
    grey: float = 0.0


def anatomy(scan: Scan, matrix: np.ndarray, warped: np.ndarray | None = None) -> Anatomy:
    """`matrix` places the atlas's interior points, or their `warped` positions, in the scan."""
    values = sample(scan.pyramid["fine"], matrix, interior().points if warped is None else warped)[0]
    known = np.isfinite(values)
    if known.sum() < _FEWEST_POINTS:
        return Anatomy()
    around, priors = local_mean(interior().points[known]), interior_priors()
    rows = np.array([row[known] - around(row[known]) for row in (priors["csf"], priors["gm"], values)], np.float32)
    # A lesion's outliers must not decide.
    rows[2] = np.tanh(rows[2] / (4 * np.median(np.abs(rows[2])) + 1e-4))
    rows[2] = (rows[2] - rows[2].mean()) / (rows[2].std() + 1e-6)
    products = _moments(rows)
    contrasts = np.linalg.solve(products[:2, :2] + 1e-6 * np.eye(2), products[:2, 2])
    return Anatomy(float(np.sqrt(max(contrasts @ products[:2, 2], 0))), *map(float, contrasts))


def _moments(rows: np.ndarray) -> np.ndarray:
    return weighted_products(np.ascontiguousarray(rows), np.full(rows.shape[1], 1 / rows.shape[1], np.float32))


@dataclass(frozen=True, eq=False)
class Profile:
    """A corrected scan at the atlas's interior points: values, blurred values, edges, and edges in its mirror image."""

    values: np.ndarray
    blurred: np.ndarray
    edges: np.ndarray
    mirrored_edges: np.ndarray

    @classmethod
    def of(cls, scan: Scan, matrix: np.ndarray) -> "Profile":
        points, image = interior().points, scan.pyramid["medium"]
        blurred, edges = sample(image, matrix, points)
        mirrored, mirrored_edges = sample(image, matrix @ _MIRROR, points)
        # The brain's outline is the same in everyone.
        deep = interior_priors()["depth"] > 10
        edges[~(np.isfinite(blurred) & deep)] = np.nan
        mirrored_edges[~np.isfinite(mirrored)] = np.nan
        return cls(sample(scan.small, matrix, points)[0], blurred, edges.T.copy(), mirrored_edges.T.copy())


@dataclass(frozen=True)
class Agreement:
    """Two aligned sequences, compared.

    `edges` is 1 where all their edges are parallel and 0 where they are unrelated. `mirrored` is the same with one
    of them mirrored, which shows what another head of this shape and quality would score. `difference` is that of
    their blurred values at its worst, and `brighter` holds the share of the brain in which each outshines the other.
    """

    edges: float
    mirrored: float
    correlation: float
    difference: float
    brighter: tuple[float, float]


def agreement(first: Profile, second: Profile) -> Agreement | None:
    """None if the sequences show too little of the same brain."""
    shared = np.isfinite(first.edges[0] + second.edges[0])
    if shared.sum() < _FEWEST_POINTS:
        return None
    both_sides = shared & np.isfinite(second.mirrored_edges[0])
    mirrored = _parallelism(first.edges, second.mirrored_edges, both_sides) if both_sides.sum() > _FEWEST_POINTS else 0
    known = np.isfinite(first.blurred + second.blurred + first.values + second.values)
    blurred = np.array([first.blurred[known], second.blurred[known]])
    moments = _moments(blurred - blurred.mean(axis=1, keepdims=True))
    excess = (first.values - second.values)[known]
    return Agreement(
        _parallelism(first.edges, second.edges, shared),
        mirrored,
        float(moments[0, 1] / np.sqrt(moments[0, 0] * moments[1, 1] + 1e-20)),
        float(np.quantile(np.abs(blurred[0] - blurred[1]), 0.9995)),
        (float((excess > _ENHANCEMENT).mean()), float((excess < -_ENHANCEMENT).mean())),
    )


def _parallelism(first: np.ndarray, second: np.ndarray, where: np.ndarray) -> float:
    """The squared dot product of softly normalised gradients, between what chance gives and the most it could be."""

    def normalised(edges: np.ndarray) -> np.ndarray:
        squares = (edges**2).sum(axis=0)
        return edges / np.sqrt(squares + np.median(squares) + np.float32(1e-12))

    first, second = normalised(first.compress(where, axis=1)), normalised(second.compress(where, axis=1))
    chance = (_moments(first) * _moments(second)).sum()
    most = ((first**2).sum(axis=0) * (second**2).sum(axis=0)).mean()
    return float((((first * second).sum(axis=0) ** 2).mean() - chance) / (most - chance + 1e-12))
