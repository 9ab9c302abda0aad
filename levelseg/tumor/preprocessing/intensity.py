"""Intensity: differences between slices, the bias field, the level of white matter, and fitted templates."""

from dataclasses import replace
from itertools import product

import numpy as np

from levelseg.kernels.filters import gaussian
from levelseg.kernels.registration import sample, weighted_products
from levelseg.kernels.resample import resample, shrink
from levelseg.tumor.atlas import Atlas
from levelseg.tumor.preprocessing.landmarks import BRAIN_CENTRE, depth_on, interior, interior_priors, local_mean, move
from levelseg.tumor.preprocessing.scan import Scan
from levelseg.volume import Volume

_POWERS = [powers for powers in product(range(4), repeat=3) if 0 < sum(powers) <= 3]
# Higher orders cost more, so that the field follows a coil and not a lesion.
_RIDGE = np.array([(3e-4, 2e-3, 2e-2)[sum(powers) - 1] for powers in _POWERS])
_RADIUS_MM = 70.0
_THICK_SLICE_MM = 2.4
_DARK = 0.1


def mode(values: np.ndarray, width: float) -> float:
    """The peak nearest the median, by mean shift with a Gaussian of that width."""
    centre = float(np.median(values))
    for _ in range(8):
        weights = np.exp(-0.5 * ((values - centre) / width) ** 2) + 1e-12
        centre = float((weights * values).sum() / weights.sum())
    return centre


def white_level(image: Volume, matrix: np.ndarray) -> float:
    """The commonest intensity where the atlas, placed by `matrix`, expects white matter."""
    values = sample(image, matrix, interior().points[interior_priors()["wm"] > 0.8])[0]
    values = values[values > _DARK]
    return float(np.exp(mode(np.log(values), 0.06))) if values.size else 1.0


def correct(scan: Scan, matrix: np.ndarray) -> Scan:
    """The scan without steps between slices or a bias field, and with white matter at 1."""
    volume = scan.volume
    if volume.spacing.max() > _THICK_SLICE_MM:
        volume = volume.with_array(volume.array / slice_gains(scan.small, matrix))
        scan = replace(scan, volume=volume)
    gain = bias_gain(scan.small, matrix)
    level = white_level(
        scan.small.with_array(scan.small.array * resample(gain, scan.small.grid, fill=None).array), matrix
    )
    corrected = resample(gain.with_array(gain.array / level), volume.grid, fill=None)
    np.multiply(corrected.array, volume.array, out=corrected.array)
    return replace(scan, volume=corrected)


def slice_gains(image: Volume, matrix: np.ndarray) -> np.ndarray:
    """Each thick slice's gain, shaped to divide by: what a smooth trend leaves of the ratios between neighbours."""
    axis = int(np.argmax(image.spacing))
    brain = depth_on(image.grid, matrix) > 5
    usable = np.moveaxis(brain & (image.array > _DARK), axis, 0)
    logs = np.moveaxis(np.log(np.maximum(image.array, _DARK)), axis, 0)
    count = len(logs)
    steps, trust = np.zeros(count - 1), np.zeros(count - 1)
    for index in range(count - 1):
        ratios = (logs[index + 1] - logs[index])[usable[index] & usable[index + 1]]
        if ratios.size > 200:
            steps[index], trust[index] = mode(ratios, 0.05), min(ratios.size / 2000, 1)
    # Weighted regression of the gains on the steps. Its ridge leaves slow changes to the bias field.
    differences = np.diff(np.eye(count), axis=0)
    gains = np.linalg.solve(
        (differences.T * trust) @ differences + 0.15 * np.eye(count), differences.T @ (trust * steps)
    )
    return np.exp(gains).astype(np.float32).reshape([-1 if along == axis else 1 for along in range(3)])


def _polynomials(points: np.ndarray) -> np.ndarray:
    scaled = ((points - BRAIN_CENTRE) / _RADIUS_MM).T.astype(np.float32, order="C")
    scaled /= np.maximum(np.sqrt((scaled**2).sum(axis=0)) / 1.3, 1)
    powers = [np.ones_like(scaled), scaled, scaled * scaled, scaled * scaled * scaled]
    return np.stack([powers[a][0] * powers[b][1] * powers[c][2] for a, b, c in _POWERS])


def bias_gain(image: Volume, matrix: np.ndarray) -> Volume:
    """The smooth factor, on a coarse grid, that makes each tissue's peak in the histogram sharpest."""
    priors = interior_priors()
    values = sample(image, matrix, interior().points)[0]
    usable = (values > _DARK) & (priors["csf"] < 0.25)
    logs = np.log(values[usable])
    tissue = np.digitize(priors["wm"][usable], [0.15, 0.5, 0.85])
    members = [tissue == group for group in np.unique(tissue)]
    terms = _polynomials(interior().points[usable])
    rows = np.vstack([terms, *members, logs], dtype=np.float32)
    ridge = np.diag([*_RIDGE, *[1e-9] * len(members)])

    around = local_mean(interior().points[usable])

    coefficients = np.array([*np.zeros(len(terms)), *(np.median(logs[member]) for member in members)])
    for _ in range(8 if members else 0):
        residuals = logs - np.einsum("t,tn->n", coefficients.astype(np.float32), rows[:-1])
        spreads = np.empty_like(logs)
        for member in members:
            spreads[member] = 1.48 * np.median(np.abs(residuals[member])) + 0.01
        typical = np.exp(-0.5 * (residuals / (1.5 * spreads)) ** 2)
        # A lesion's rim looks almost normal, and would draw the field into the lesion: trust no point near outliers.
        nearby = around(typical)
        weights = typical * np.minimum(nearby / np.median(nearby), 1) ** 8 / spreads**2
        products = weighted_products(rows, weights / weights.sum())
        coefficients = np.linalg.solve(products[:-1, :-1] + ridge, products[:-1, -1])

    grid = image.grid.resized(np.ceil(image.spacing * image.shape / 8).astype(int))
    nodes = move(np.linalg.inv(matrix) @ grid.affine, np.indices(grid.shape, np.float32).reshape(3, -1).T)
    field = np.einsum("t,tn->n", coefficients[: len(terms)], _polynomials(nodes))
    return Volume(np.exp(-np.clip(field, -1.5, 1.5)).reshape(grid.shape).astype(np.float32), grid.affine)


def fit_template(name: str, image: Volume, coverage: np.ndarray, atlas: Atlas) -> Volume:
    """The registered template with a sequence's intensities, by a regression that gives a lesion little weight.

    The atlas has no FLAIR, so the tissue priors stand in for one.
    """
    layers = {"t2": [atlas.t2], "flair": [atlas.gm, atlas.wm, atlas.csf]}.get(name, [atlas.t1])
    terms = np.stack([np.ones(atlas.t1.shape, np.float32), *(layer.array for layer in layers)])
    used = shrink(image.with_array(coverage), 2).array == 1
    target = gaussian(shrink(image, 2).array, 0.5)[used]
    rows = np.ascontiguousarray(np.vstack([terms[:, used], target]))
    weights = np.ones_like(target)
    for _ in range(5):
        products = weighted_products(rows, weights / weights.sum())
        coefficients = np.linalg.solve(products[:-1, :-1] + 1e-6 * np.eye(len(terms)), products[:-1, -1])
        residuals = np.abs(target - np.einsum("t,tn->n", coefficients, rows[:-1]))
        weights = (1 / (1 + (residuals / (3 * np.median(residuals) + 1e-6)) ** 2)).astype(np.float32)
    return atlas.t1.with_array(np.einsum("t,t...->...", coefficients.astype(np.float32), terms))
