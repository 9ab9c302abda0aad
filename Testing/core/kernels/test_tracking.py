from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from benchmarks.fiber_phantoms import centred_grid, matrices_of, positions, tensors, tracking_errors
from levelseg.kernels.crossings import extents, highest_crossed, passes_through
from levelseg.kernels.tensors import tensor_shapes
from levelseg.kernels.tracking import Fibers, Field, Stepping


def field_of(volume):
    shapes, anisotropy = tensor_shapes(volume.array)
    return Field(shapes, volume.grid, anisotropy > 0.1)


def filled(grid, direction):
    return tensors(grid, (np.ones(grid.shape, bool), direction))


def waves(grid):
    x, y, _ = positions(grid)
    return filled(grid, (1.0, 0.7 * np.sin(x / 3), 0.4 * np.cos(y / 3)))


def slow_fiber(volume, seed, length):
    """Dense points of the fibre through `seed`, from SciPy's integrator and NumPy's eigensolver."""

    def slope(_, point):
        index = volume.grid.to_index(point)[:, None]
        tensor = [map_coordinates(volume.array[..., c], index, float, 1, "nearest")[0] for c in range(6)]
        direction = np.linalg.eigh(matrices_of(np.array(tensor)))[1][:, 2]
        return direction * np.sign(direction[0])

    halves = [solve_ivp(slope, (0, end), seed, rtol=1e-6, dense_output=True).sol for end in (length, -length)]
    return np.hstack([half(np.linspace(0, half.ts[-1], 10_000)) for half in halves]).T


@pytest.mark.parametrize("rise", [0, 15], ids=["arc", "helix"])
def test_the_error_falls_at_the_fourth_order(rise):
    coarse, middle, fine = tracking_errors(rise, (48, 24, 12))
    assert 3.7 < np.log2(coarse / middle) < 4.3
    assert fine < middle / 8  # Here the interpolation of the tensors starts to count.


def test_steps_adapt_to_the_tolerance_and_follow_a_slow_integrator_on_an_oblique_grid():
    steps = Rotation.from_euler("xyz", (10, 15, 20), degrees=True).as_matrix() * [1.0, 0.8, 1.5]
    volume = waves(centred_grid((30, 40, 20), steps))
    seed = np.array([0.3, -1.2, 0.4])
    expected, gaps, counts = slow_fiber(volume, seed, 25), [], []
    for stepping in (Stepping(), Stepping(tolerance=1e-4, shortest=0.1)):
        line = volume.grid.to_world(field_of(volume).track(volume.grid.to_index([seed]), stepping)[0])
        assert np.ptp(line[:, 0]) > 25
        gaps.append(np.linalg.norm(line[1:-1, None] - expected, axis=2).min(axis=1).max())
        counts.append(len(line))
    assert gaps[0] < 0.15
    assert gaps[1] < 0.02
    assert counts[1] > 2 * counts[0]


def test_a_fibre_does_not_depend_on_the_other_seeds():
    field = field_of(waves(centred_grid((16, 16, 16))))
    seeds = np.random.default_rng(0).uniform(0, 15, (300, 3))
    together = field.track(seeds, Stepping())
    for number in (0, 63, 64, 299):
        np.testing.assert_array_equal(together[number], field.track(seeds[[number]], Stepping())[0])


@pytest.mark.parametrize("wall", [np.nan, 0.0, -1e-3])
def test_one_slice_of_bad_tensors_stops_every_fibre(wall):
    volume = filled(centred_grid((40, 3, 1)), (1.0, 0, 0))
    volume.array[25] = wall
    reach = extents(field_of(volume).track(np.array([[x, 1, 0] for x in np.arange(0, 24, 0.7)]), Stepping()))[..., 0]
    assert ((reach[:, 0] < 0.5) & (reach[:, 1] > 23.4) & (reach[:, 1] < 24.5)).all()


@pytest.mark.parametrize(("max_turn", "passes"), [(30, False), (90, True)])
def test_a_sharp_turn_stops_a_fibre(max_turn, passes):
    grid = centred_grid((30, 30, 3))
    line = field_of(filled(grid, (1.0, 1.0 * (positions(grid)[0] > 0), 0))).track([[5, 5, 1]], Stepping(max_turn))[0]
    assert (line[:, 0].max() > 20) == passes


def test_a_closed_loop_ends():
    grid = centred_grid((20, 20, 1))
    x, y, _ = positions(grid)
    line = field_of(filled(grid, (-y, x, 0))).track([[15.5, 9.5, 0]], Stepping())[0]
    assert len(line) == 2 * sum(grid.shape) + 1


def random_lines(count=60):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 7, count)
    stops = np.cumsum(lengths)
    return Fibers(rng.uniform(0, 9, (stops[-1], 3)).astype(np.float32), stops - lengths, stops)


def test_extents_match_numpy():
    fibers = random_lines()
    np.testing.assert_array_equal(extents(fibers), [[fibers[n].min(axis=0), fibers[n].max(axis=0)] for n in range(60)])


def test_crossed_values_match_scipy():
    fibers, values = random_lines(), np.random.default_rng(1).uniform(-1, 1, (10, 10))
    to_slice = np.diag([1e4, 1, 1, 1])
    to_slice[0, 3] = -4.5e4
    expected = []
    for line in (fibers[n] for n in range(60)):
        pairs = [(a, b) for a, b in pairwise(line) if (a[0] < 4.5) != (b[0] < 4.5)]
        places = [a + (4.5 - a[0]) / (b[0] - a[0]) * (b - a) for a, b in pairs]
        met = [map_coordinates(values, place[1:, None], order=1)[0] for place in places] or [0]
        expected.append(max(met) if max(met) > 0 else min(met))
    np.testing.assert_allclose(highest_crossed(fibers, to_slice, values), expected, atol=1e-4)


def test_a_fibre_within_the_slice_counts_as_crossing_it():
    points = np.float32([[0.3, 1, 1], [0.3, 1, 2], [0.7, 1, 1], [0.7, 1, 2]])
    found = highest_crossed(Fibers(points, np.array([0, 2]), np.array([2, 4])), np.eye(4), np.ones((4, 4)))
    assert found.tolist() == [1, 0]


def test_no_fibre_jumps_over_a_slice_of_a_mask():
    fibers, mask = random_lines(), np.zeros((10, 10, 10), bool)
    mask[:, 6] = True
    expected = [fibers[n][:, 1].min() < 6.5 and fibers[n][:, 1].max() >= 5.5 for n in range(60)]
    assert passes_through(fibers, mask).tolist() == expected
