from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks import fiber_phantoms as phantoms
from benchmarks.box_tasks import dice
from benchmarks.fiber_phantoms import box
from levelseg import Cancelled, FiberSession, FiberSettings, LevelSegError, Volume, segment_fibers
from levelseg.kernels.runtime import threads
from levelseg.kernels.tracking import Field

NOISE = 5e-5
TILT = Rotation.from_euler("yz", (20, 15), degrees=True).as_matrix()


def found(tensors, boxes, **settings):
    return segment_fibers(tensors, boxes, FiberSettings(**settings)).labels.array


@pytest.mark.parametrize("noise", [0, NOISE])
@pytest.mark.parametrize("make", [phantoms.arc, phantoms.helix, phantoms.touching, phantoms.stacked])
def test_small_boxes_give_the_whole_bundles(make, noise):
    tensors, boxes, bundles = make(noise)
    result = segment_fibers(tensors, boxes)
    assert [segment.name for segment in result.segments] == [box.name for box in boxes]
    assert not result.notes + result.doubts
    for label, bundle in enumerate(bundles, 1):
        assert dice(result.labels.array == label, bundle) > 0.97
    np.testing.assert_array_equal(result.maps["probability"]().array > 0.5, result.labels.array > 0)


@pytest.mark.parametrize("background", [[], [box("background", (0, 0, 0), (1, 16, 16))]])
def test_the_paper_preset_finds_an_arc(background):
    tensors, boxes, (bundle,) = phantoms.arc(NOISE)
    assert dice(found(tensors, boxes + background, preset="paper") > 0, bundle) > 0.9


def test_a_background_box_parts_two_bundles_that_look_the_same():
    tensors, (upper, lower), bundles = phantoms.touching(NOISE)
    assert dice(found(tensors, [upper]) > 0, bundles[0] | bundles[1]) > 0.97
    assert dice(found(tensors, [upper, replace(lower, name="Background_1")]) > 0, bundles[0]) > 0.97


@pytest.mark.parametrize(
    "drawn",
    [
        [box("arc", (0, 0, 20), (0, 4, 4))],
        [box("arc", (0, 0, 20), (3, 5, 5))],
        [box("arc", (0, 0, 20), (12, 4, 5)), box("background", (0, 0, 8), (12, 10, 6))],
        [box("arc", (0, 0, 20), (1, 15, 15))],
        [replace(box("arc", (0, 0, 20), (1, 4, 4)), axes=TILT)],
        [box("arc", (0, 0, 20), (1, 4, 4)), box("arc", (20, 0, 3), (4, 4, 1))],
        [box("arc", (20, 0, 3), (4, 4, 1))],
    ],
    ids=["flat", "thick", "longest along the fibres", "sticking out", "oblique", "two slices", "crossed twice"],
)
def test_ways_of_drawing(drawn):
    tensors, _, (bundle,) = phantoms.arc(NOISE)
    result = segment_fibers(tensors, drawn)
    assert dice(result.labels.array > 0, bundle) > 0.97
    assert not result.notes


def test_an_oblique_grid_with_thick_slices():
    tensors, boxes, (bundle,) = phantoms.arc(NOISE, phantoms.centred_grid((50, 40, 26), TILT * [1.2, 1.2, 2.5]))
    assert dice(found(tensors, boxes) > 0, bundle) > 0.93


def test_a_single_slice_with_the_box_along_its_fibres():
    tensors, _, (bundle,) = phantoms.arc(grid=phantoms.centred_grid((56, 1, 56)))
    result = segment_fibers(tensors, [box("arc", (0, 0, 20), (4, 1, 4))])
    assert dice(result.labels.array > 0, bundle) > 0.97
    assert "lies along its fibres" in result.notes[0]


def test_boxes_on_several_slices_add_their_fibres():
    tensors, _, (left, right) = phantoms.fork()
    branches = [box("both", (15, 7.5, 0), (1, 3, 3)), box("both", (18, -9.5, 0), (1, 3, 3))]
    assert dice(found(tensors, branches[:1]) > 0, left) > 0.95
    assert dice(found(tensors, branches) > 0, left | right) > 0.95


@pytest.mark.parametrize(
    "barrier",
    [box("background", (15, -8, 0), (1, 10, 12)), box("background", (0, -8, 0), (46, 1, 12))],
    ids=["beside the slice", "across the slice"],
)
def test_a_background_box_off_the_slice_excludes_the_fibres_through_it(barrier):
    tensors, boxes, (kept, dropped) = phantoms.fork()
    assert dice(found(tensors, boxes) > 0, kept | dropped) > 0.95
    result = segment_fibers(tensors, [*boxes, barrier])
    assert result.labels.array[kept].mean() > 0.95
    assert result.labels.array[dropped].mean() < 0.2
    assert result.notes == ("Box 2 ('background') lies off the slices, so the fibres through it are left out.",)


def test_a_bundle_without_a_fibre_is_doubtful():
    tensors, boxes, _ = phantoms.arc()
    result = segment_fibers(tensors, [*boxes, box("background", (10, 0, 10), (1, 20, 40))])
    assert "No fibre of 'arc'" in result.doubts[0]
    assert not result.streamlines().lines


def test_limit():
    tensors, boxes, (bundle,) = phantoms.arc()
    inside = phantoms.positions(tensors.grid)[0] > -10
    labels = found(tensors, [*boxes, box("Limit", (20, 0, 0), (60, 60, 60))])
    assert not labels[~inside].any()
    assert dice(labels > 0, bundle & inside) > 0.97


def test_reach_decides_on_look_alikes_that_are_not_attached():
    grid = phantoms.centred_grid((20, 24, 10))
    _, y, z = phantoms.positions(grid)
    near, far = ((np.abs(y - side) < 3) & (np.abs(z) < 3) for side in (6, -6))
    tensors, boxes = phantoms.tensors(grid, (near | far, (1.0, 0, 0))), [box("near", (0, 6, 0), (1, 3, 3))]
    np.testing.assert_array_equal(found(tensors, boxes), near)
    np.testing.assert_array_equal(found(tensors, boxes, reach="everywhere"), near | far)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0, -1e-3])
def test_bad_tensors_stop_fibres_and_not_the_run(bad):
    tensors, boxes, (bundle,) = phantoms.arc()
    x = phantoms.positions(tensors.grid)[0]
    tensors.array[(x == 10.5) | ~bundle] = bad
    result = segment_fibers(tensors, boxes)
    assert dice(result.labels.array > 0, bundle & (x < 10)) > 0.97
    assert not result.labels.array[x > 11].any()
    assert np.isfinite(result.maps["anisotropy"]().array).all()


def test_a_stray_bad_tensor_leaves_no_hole():
    tensors, boxes, _ = phantoms.arc()
    tensors.array[38, 10, 45] = np.nan
    assert found(tensors, boxes)[38, 10, 45] == 1


def test_axis_order_and_threads_change_nothing():
    tensors, boxes, _ = phantoms.helix(NOISE)
    with threads(1):
        expected = segment_fibers(tensors, boxes)
    stored = Volume(tensors.array.transpose(2, 0, 1, 3), tensors.affine[:, [2, 0, 1, 3]]).crop(np.s_[::-1, :, ::-1])
    with threads(3):
        result = segment_fibers(stored, boxes)
    assert result.labels.grid.matches(stored.grid)
    for name in ("probability", "anisotropy"):
        np.testing.assert_array_equal(result.maps[name]().standard().array, expected.maps[name]().standard().array)


def test_a_session_gives_fresh_results_and_tracks_less(monkeypatch):
    tensors, (upper, lower), _ = phantoms.touching(NOISE)
    tracked, track = [], Field.track
    monkeypatch.setattr(Field, "track", lambda *given: tracked.append(len(given[1])) or track(*given))
    session = FiberSession(tensors)
    seeds = session.segment([upper]).details["seeds"]
    assert sum(tracked) == seeds
    tracked.clear()
    session.segment([upper, lower])
    assert 0 < sum(tracked) < seeds / 2
    for boxes, settings in [
        ([upper, lower], FiberSettings()),
        ([upper, box("lower", (15, 0, -9), (1, 4, 4))], FiberSettings()),
        ([upper, box("background", (10, 0, -6), (1, 14, 10))], FiberSettings()),
        ([upper, box("limit", (0, 0, 0), (20, 20, 20))], FiberSettings()),
        ([upper], FiberSettings(min_anisotropy=0.5)),
        ([upper], FiberSettings(min_anisotropy=0.5, max_turn=5)),
    ]:
        again, fresh = session.segment(boxes, settings), segment_fibers(tensors, boxes, settings)
        np.testing.assert_array_equal(again.maps["probability"]().array, fresh.maps["probability"]().array)


@pytest.mark.parametrize("message", ["Classifying the slice", "Tracking fibres", "Finding the surface"])
def test_a_cancelled_session_runs_again(message):
    tensors, boxes, (bundle,) = phantoms.arc()
    session, steps = FiberSession(tensors), []

    def cancel(step):
        if step.message == message:
            raise Cancelled

    with pytest.raises(Cancelled):
        session.segment(boxes, progress=cancel)
    assert dice(session.segment(boxes, progress=steps.append).labels.array > 0, bundle) > 0.97
    fractions = [step.fraction for step in steps]
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


def test_streamlines_lie_on_their_bundles_and_are_thinned(monkeypatch):
    monkeypatch.setattr("levelseg.fibers.result.MOST_STREAMLINES", 100)
    tensors, boxes, _ = phantoms.touching()
    streamlines = segment_fibers(tensors, boxes).streamlines()
    assert streamlines.labels == [1] * 100 + [2] * 100
    for line, label in zip(streamlines.lines, streamlines.labels, strict=True):
        assert np.abs(np.hypot(line[:, 0], line[:, 2] - (30 if label == 1 else -30)) - 26).max() < 5
        assert line[:, 0].min() <= 0 <= line[:, 0].max()


ARC_BOX = box("arc", (0, 0, 20), (1, 4, 4))


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([replace(ARC_BOX, name="background")], "no object box"),
        ([box("arc", (0, 0, 200), (1, 4, 4))], "outside the image"),
        ([box("arc", (0, 0, 0), (1, 4, 4))], "anisotropic enough"),
        ([ARC_BOX, box("limit", (0, 0, -10), (9, 9, 9))], "outside the limit"),
        ([ARC_BOX, replace(ARC_BOX, name="background")], "under a later box"),
        ([replace(ARC_BOX, name=f"arc {n}") for n in range(251)], "251 segments"),
    ],
)
def test_boxes_that_cannot_be_followed_are_refused(boxes, message):
    with pytest.raises(LevelSegError, match=message):
        segment_fibers(phantoms.arc().tensors, boxes)


@pytest.mark.parametrize(
    ("channels", "message"), [(0, "six channels"), ([0, 1, 3, 2, 4, 5], "too few positive tensors")]
)
def test_a_scalar_image_or_shuffled_components_are_refused(channels, message):
    tensors = phantoms.arc(NOISE).tensors
    with pytest.raises(LevelSegError, match=message):
        segment_fibers(tensors.with_array(tensors.array[..., channels]), [ARC_BOX])


def test_too_many_slices_are_refused():
    grid = phantoms.centred_grid((260, 3, 3))
    tensors = phantoms.tensors(grid, (np.ones(grid.shape, bool), (1.0, 0, 0)))
    with pytest.raises(LevelSegError, match="more than 250 slices"):
        segment_fibers(tensors, [box("rod", (x - 125.5, 0, 0), (1, 2, 2)) for x in range(251)])
