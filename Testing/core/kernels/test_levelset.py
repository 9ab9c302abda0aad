from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import ndimage

from levelseg.errors import Cancelled
from levelseg.kernels.levelset import Forces, classifier_energy, edge_energy, evolve, evolve_region
from levelseg.kernels.runtime import threads

SPACINGS = [(1.0, 1.0, 1.0), (2.0, 1.0, 0.8)]


def radii(spacing=(1, 1, 1), extent=40, centre=0.0):
    axes = [(np.arange(n := round(extent / h)) - (n - 1) / 2) * h - centre for h in spacing]
    return np.sqrt(sum(axis**2 for axis in np.ix_(*axes)))


def ball(radius, spacing=(1, 1, 1), **where):
    return (1 - np.tanh((radii(spacing, **where) - radius) / 2)) / 2


def radius_of(mask, spacing=(1, 1, 1)):
    return (mask.sum() * np.prod(spacing) * 3 / (4 * np.pi)) ** (1 / 3)


def falls(energies):
    return all(later < earlier for earlier, later in pairwise(energies))


def dense_step(level, target, field, spacing, forces):
    """The scheme on the whole array in float64, with no chunks."""
    h = np.array(spacing) / min(spacing)
    units = np.eye(3, dtype=int)

    def at(array, offset):
        return np.pad(array, 1, "edge")[
            tuple(slice(1 + o, 1 + o + n) for o, n in zip(offset, array.shape, strict=True))
        ]

    def band(array):
        around = [array] + [at(array, sign * unit) for unit in units for sign in (-1, 1)]
        return np.clip(3 - 4 * np.maximum(np.min(around, 0), -np.max(around, 0)), 0, 1)

    back = np.array([(level - at(level, -units[a])) / h[a] for a in range(3)])
    ahead = np.array([(at(level, units[a]) - level) / h[a] for a in range(3)])
    speed = forces.classifier * (target - level)
    growing = np.linalg.norm(np.maximum(np.maximum(-back, ahead), 0), axis=0)
    shrinking = np.linalg.norm(np.maximum(np.maximum(back, -ahead), 0), axis=0)
    slope = np.maximum(np.where(speed > 0, growing, shrinking), np.sign(speed) * level)
    pull = np.array([forces.edge * (at(field, units[a]) - at(field, -units[a])) / (2 * h[a]) for a in range(3)])

    squares, central = (back**2 + ahead**2) / 2, (back + ahead) / 2
    bend = sum((ahead[a] - back[a]) / h[a] * (squares.sum(0) - squares[a]) for a in range(3))
    for a, b in combinations(range(3), 2):
        mixed = sum(i * j * at(level, i * units[a] + j * units[b]) for i in (-1, 1) for j in (-1, 1))
        bend -= 2 * central[a] * central[b] * mixed / (4 * h[a] * h[b])
    weight = forces.curvature * (forces.mu + (1 - forces.mu) * field)

    change = speed * slope + (pull * np.where(pull > 0, ahead, back)).sum(0) + weight * bend / squares.sum(0)
    stiffness = (abs(speed) + forces.classifier) * np.linalg.norm(1 / h)
    stiffness += sum(abs(pull[a]) / h[a] for a in range(3)) + 2 * weight * (1 / h**2).sum()
    level = np.clip(level + band(level) * change / stiffness, -1, 1)
    laplacian = sum((at(level, units[a]) + at(level, -units[a]) - 2 * level) / h[a] ** 2 for a in range(3))
    return level + band(level) * forces.smoothing * laplacian


@pytest.mark.parametrize("shape", [(6, 7, 35), (1, 9, 14), (5, 4, 1), (4, 3, 15)])
@pytest.mark.parametrize("spacing", SPACINGS)
def test_the_band_matches_the_scheme_on_the_whole_array(shape, spacing):
    rng = np.random.default_rng(0)
    target = np.tanh(12 * ndimage.gaussian_filter(rng.normal(size=shape), 1.2)) * 0.9 + rng.uniform(-0.1, 0.1, shape)
    field, level = rng.random(shape), target
    for _ in range(4):
        level = dense_step(level, target, field, spacing, Forces())
    found = evolve((target + 1) / 2, spacing, Forces(), edge_field=field, max_steps=4, tolerance=0)
    np.testing.assert_allclose(2 * found.probability - 1, level, atol=5e-4)  # A chunk wakes one step late.


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("radius", [7, 15])
class TestEachForceAlone:
    def test_the_classifier_lowers_its_energy_and_finds_its_boundary(self, radius, spacing):
        target, forces = ball(11, spacing), Forces(edge=0, curvature=0, smoothing=0)
        runs = [evolve(target, spacing, forces, start=ball(radius, spacing), max_steps=n) for n in (0, 2, 5, 10, 200)]
        assert falls([classifier_energy(run.probability, target, spacing) for run in runs])
        assert runs[-1].converged
        assert radius_of(runs[-1].mask, spacing) == pytest.approx(11, abs=0.2)

    def test_the_edge_field_lowers_its_energy_and_snaps_to_the_edge(self, radius, spacing):
        field, forces = np.minimum(abs(radii(spacing) - 10) / 8, 1), Forces(classifier=0, curvature=0, smoothing=0)
        runs = [evolve(ball(radius, spacing), spacing, forces, edge_field=field, max_steps=n) for n in (0, 1, 3, 200)]
        assert falls([edge_energy(run.probability, field, spacing) for run in runs])
        assert radius_of(runs[-1].mask, spacing) == pytest.approx(10, abs=0.3)

    def test_curvature_lowers_the_area_as_fast_as_mean_curvature_flow(self, radius, spacing):
        forces = Forces(classifier=0, edge=0, smoothing=0)
        runs = [evolve(ball(radius, spacing), spacing, forces, max_steps=n, tolerance=0) for n in (0, 10, 20, 40)]
        areas = [edge_energy(run.probability, None, spacing) for run in runs]
        assert falls(areas)
        seconds = 40 / (2 * np.sum(1 / np.square(spacing)))
        assert areas[0] - areas[-1] == pytest.approx(16 * np.pi * seconds, rel=0.2)

    def test_the_region_term_lowers_its_energy(self, radius, spacing):
        log_odds, start = 11 - radii(spacing), radii(spacing) < radius
        masks = [evolve_region(log_odds, start, spacing, 0, max_steps=n).mask for n in (0, 2, 5, 99)]
        assert falls([-log_odds[mask].sum() for mask in masks])
        np.testing.assert_array_equal(masks[-1], log_odds > 0)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_energies_have_their_closed_forms(spacing):
    sphere = ball(12, spacing)
    assert edge_energy(sphere, radii(spacing) / 48, spacing) == pytest.approx(np.pi * 12**2, rel=0.02)
    assert classifier_energy(sphere + 0.25, sphere, spacing) == pytest.approx(40**3 / 4)


@pytest.mark.parametrize("strength", [0.3, 3, 300, np.inf])
@pytest.mark.parametrize("whole_array", [False, True])
def test_the_region_front_crosses_a_brain_and_keeps_a_tumours_core(strength, whole_array):
    spacing = (2.0, 1.0, 1.0)
    brain, distance = (radii(spacing, 90) < 44) | whole_array, radii(spacing, 90, centre=12)
    found = evolve_region(np.where((distance < 12) & (distance > 6), strength, -strength), brain, spacing, 1 / 8)
    assert found.converged
    assert (found.mask != (distance < 12)).sum() < 0.03 * (distance < 12).sum()


@pytest.mark.parametrize(("radius", "survives"), [(3, False), (9, True)])
def test_a_region_survives_only_if_its_evidence_outweighs_its_curvature(radius, survives):
    inside = radii() < radius
    assert evolve_region(np.where(inside, 0.4, -0.4), inside, 1, alpha=1).mask.any() == survives


def noisy_ball(extent=40):
    noise = np.random.default_rng(1).normal(0, 0.3, (extent,) * 3)
    return np.clip(0.2 + 0.6 * (radii(extent=extent) < 12) + noise, 0, 1)


def test_noise_vanishes_and_a_sheet_one_voxel_thick_stays():
    found = evolve(noisy_ball(), 1, Forces())
    assert found.converged
    assert (found.mask != (radii() < 12)).sum() < 0.08 * ((noisy_ball() > 0.5) != (radii() < 12)).sum()
    sheet = np.zeros((9, 9, 9))
    sheet[4] = 1
    np.testing.assert_array_equal(evolve(sheet, 1, Forces()).mask, sheet)


def test_pinned_voxels_hold_against_every_force():
    pinned = np.zeros((40, 40, 40), np.int8)
    pinned[0, 0, 39], pinned[20, 20, 20] = 1, -1
    mask = evolve(ball(12), 1, Forces(curvature=3), pinned=pinned).mask
    assert mask[0, 0, 39] and not mask[20, 20, 20] and mask[20, 20, 23]


def test_threads_and_the_unit_of_spacing_change_nothing():
    with threads(1):
        alone = evolve(noisy_ball(72), 1, Forces(), max_steps=5)
    with threads(3):
        shared = evolve(noisy_ball(72), 0.25, Forces(), max_steps=5)
    np.testing.assert_array_equal(shared.probability, alone.probability)
    assert (shared.steps, shared.converged) == (5, False)


def test_the_callback_sees_every_step_and_can_cancel():
    seen = []
    found = evolve(noisy_ball(), 1, Forces(), on_step=lambda done, mask: seen.append((done, mask())))
    shares = [done for done, _ in seen]
    assert len(seen) == found.steps and shares == sorted(shares) and shares[-1] == 1
    np.testing.assert_array_equal(seen[-1][1], found.mask)

    def cancel(done, mask):
        raise Cancelled

    with pytest.raises(Cancelled):
        evolve(noisy_ball(), 1, Forces(), on_step=cancel)


def test_arrays_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="must have the shape"):
        evolve(ball(9), 1, Forces(), start=np.zeros((40, 40, 39)))
