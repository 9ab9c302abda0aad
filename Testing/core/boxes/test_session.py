from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import levelseg
from levelseg import Box, BoxSession, BoxSettings, Cancelled, LevelSegError, Segment, Volume, segment_boxes
from levelseg.io.models import write_model
from levelseg.kernels.runtime import threads
from levelseg.result import Segmentation

BALL, TWIN, DARK = (22, 24, 24), (22, 24, 62), (22, 58, 26)


def phantom(spacing=(1, 1, 1)):
    """Two bright balls that look the same and a dark one, in noise; also the mask of each."""
    shape = np.ceil(np.divide((44, 80, 84), spacing)).astype(int)
    points = np.moveaxis(np.indices(shape), 0, 3) * spacing
    masks = [np.linalg.norm(points - centre, axis=3) < 13 for centre in (BALL, TWIN, DARK)]
    array = 100 + 60.0 * (masks[0] | masks[1]) - 60 * masks[2] + np.random.default_rng(0).normal(0, 8, shape)
    return Volume(array.astype(np.int16), np.diag([*spacing, 1])), *masks


IMAGE, IN_BALL, IN_TWIN, IN_DARK = phantom()
INSIDE, OUTSIDE = Box("ball", BALL, (9, 9, 9)), Box("background", (22, 43, 43), (9, 9, 9))
BOXES = [INSIDE, OUTSIDE]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def labels(boxes=BOXES, image=IMAGE, seeds=None, **settings):
    return segment_boxes(image, boxes, seeds, BoxSettings(**settings)).labels.array


TURN = Rotation.from_euler("xyz", (30, 40, 10), degrees=True).as_matrix()
DRAWINGS = {
    "object and background": BOXES,
    "no background": [INSIDE],
    "flat": [replace(box, size=(0, 12, 12)) for box in BOXES],
    "flat and turned": [replace(box, size=(0, 12, 12), axes=TURN) for box in BOXES],
    "turned": [replace(box, axes=TURN) for box in BOXES],
    "small": [replace(INSIDE, size=(3, 3, 3)), OUTSIDE],
    "sticking out": [replace(INSIDE, size=(23, 23, 23)), OUTSIDE],
    "limit": [INSIDE, Box("Limit_2", BALL, (34, 34, 34))],
}


@pytest.mark.parametrize("drawing", DRAWINGS)
def test_finds_the_ball_and_leaves_its_twin(drawing):
    found = labels(DRAWINGS[drawing]) == 1
    assert dice(found, IN_BALL) > 0.9
    assert not found[IN_TWIN].any()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_reach_decides_whether_the_twin_is_found(preset):
    assert dice(labels(preset=preset, reach="everywhere") == 1, IN_BALL | IN_TWIN) > 0.85
    assert dice(labels(preset=preset, reach="attached") == 1, IN_BALL) > 0.85


def test_thick_slices():
    image, ball, *_ = phantom((4, 0.8, 0.8))
    assert dice(labels(image=image) == 1, ball) > 0.9


@pytest.mark.parametrize(("slices", "thickness"), [(1, 1), (3, 5), (5, 5), (12, 1), (130, 1)])
@pytest.mark.parametrize("side", [6, 35])
def test_one_box_in_a_far_larger_ball_however_few_the_slices(slices, thickness, side):
    affine, middle = np.diag([thickness, 1, 1, 1]), np.array([slices // 2 * thickness, 90, 90])
    ball = np.linalg.norm(np.moveaxis(np.indices((slices, 180, 180)), 0, 3) * (thickness, 1, 1) - middle, axis=3) < 50
    image = Volume(100 * ball + np.random.default_rng(0).normal(0, 5, ball.shape), affine)
    assert dice(labels([Box("ball", middle, (side,) * 3)], image) == 1, ball) > 0.9


def test_a_structure_that_only_one_channel_shows():
    noise = np.random.default_rng(1).normal(100, 20, (*IMAGE.shape, 2))
    image = IMAGE.with_array(np.concatenate([noise, IMAGE.array[..., None] / 1000], axis=3))
    assert dice(labels(image=image) == 1, IN_BALL) > 0.9


def test_several_segments_keep_their_names_and_colours():
    boxes = [*BOXES, Box("dark one", DARK, (9, 9, 9), colour=(0, 0, 1)), Box("twin", TWIN, (9, 9, 9))]
    result = segment_boxes(IMAGE, boxes)
    assert [(s.label, s.name) for s in result.segments] == [(1, "ball"), (2, "dark one"), (3, "twin")]
    assert result.segments[1].colour == (0, 0, 1)
    for label, mask in enumerate((IN_BALL, IN_DARK, IN_TWIN), 1):
        assert dice(result.labels.array == label, mask) > 0.9
    np.testing.assert_array_equal(result.maps["probability"]().array > 0.5, result.labels.array > 0)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_box_is_binding_in_its_central_half_and_the_later_one_wins(preset):
    hole, island = Box("background", (22, 24, 30), (6, 6, 6)), Box("ball", (8, 50, 70), (6, 6, 6))
    found = labels([*BOXES, hole, island], preset=preset)
    assert not found[21:24, 23:26, 29:32].any()
    assert found[7:10, 49:52, 69:72].all()
    assert labels([*BOXES, hole, replace(hole, name="ball")], preset=preset)[21:24, 23:26, 29:32].all()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_nothing_is_found_outside_the_limit(preset):
    found = labels([*BOXES, Box("limit", (22, 24, 14.5), (60, 80, 28))], preset=preset)
    assert not found[:, :, 29:].any()
    assert dice(found[:, :, :29] == 1, IN_BALL[:, :, :29]) > 0.85


def test_painted_strokes_serve_as_seeds():
    strokes = np.zeros(IMAGE.shape, np.uint8)
    strokes[22, 24, 15:33], strokes[22, 41, 5:80] = 7, 3
    seeds = Segmentation(
        IMAGE.with_array(strokes), (Segment(3, "Background", (0, 0, 0)), Segment(7, "ball", (1, 0, 0)))
    )
    result = segment_boxes(IMAGE, seeds=seeds)
    assert result.segments == (Segment(7, "ball", (1, 0, 0)),)
    assert dice(result.labels.array == 7, IN_BALL) > 0.9
    assert result.labels.array[strokes == 7].all()


def test_seeds_keep_their_values_and_boxes_take_free_ones():
    strokes = np.zeros(IMAGE.shape, np.uint16)
    strokes[BALL], strokes[TWIN] = 1002, 1
    seeds = Segmentation(IMAGE.with_array(strokes), tuple(Segment(n, f"Label {n}", (1, 0, 0)) for n in (1, 1002)))
    found = labels([Box("dark", DARK, (9, 9, 9))], seeds=seeds)
    assert [found[centre] for centre in (BALL, TWIN, DARK)] == [1002, 1, 2]


def test_axis_order_changes_nothing():
    turned = Volume(IMAGE.array.transpose(2, 0, 1), IMAGE.affine[:, [2, 0, 1, 3]]).crop(np.s_[::-1, :, ::-1])
    np.testing.assert_array_equal(labels(image=turned), labels().transpose(2, 0, 1)[::-1, :, ::-1])


def test_the_number_of_threads_changes_nothing():
    with threads(1):
        alone = labels()
    with threads(3):
        np.testing.assert_array_equal(labels(), alone)


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e20, 1e300])
def test_intensity_scale_and_missing_values_change_little(scale):
    array = IMAGE.array * scale
    array[3, 3, 3], array[22, 24, 40] = np.inf, np.nan
    assert dice(labels(image=IMAGE.with_array(array)) == 1, labels() == 1) > 0.99


def test_a_session_gives_what_a_fresh_run_gives():
    session, moved = BoxSession(IMAGE), [replace(INSIDE, center=TWIN), OUTSIDE]
    for boxes, passes in ((BOXES, 2), (BOXES, 3), (BOXES, 1), (moved, 2), ([INSIDE], 2)):
        result = session.segment(boxes, settings=BoxSettings(passes=passes))
        np.testing.assert_array_equal(result.labels.array, labels(boxes, passes=passes))
        assert [energy.number for energy in result.energies] == list(range(1, passes + 1))


def test_a_cancelled_session_runs_again():
    def cancel_late(step):
        if step.fraction > 0.6:
            raise Cancelled

    session = BoxSession(IMAGE)
    with pytest.raises(Cancelled):
        session.segment(BOXES, progress=cancel_late)
    np.testing.assert_array_equal(session.segment(BOXES).labels.array, labels())


def test_progress_rises_and_previews_show_the_ball():
    fractions, millilitres = [], []

    def watch(step):
        fractions.append(step.fraction)
        if step.preview:
            preview = step.preview()
            millilitres.append(np.count_nonzero(preview.array) * preview.grid.voxel_ml)

    segment_boxes(IMAGE, BOXES, progress=watch)
    assert fractions == sorted(fractions)
    assert millilitres[-1] == pytest.approx(IN_BALL.sum() / 1000, rel=0.2)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([], "no object box"),
        ([OUTSIDE], "no object box"),
        ([INSIDE, Box("background", (900, 0, 0), (5, 5, 5))], "Box 2 .* outside the image"),
        ([INSIDE, Box("limit", TWIN, (9, 9, 9))], "outside the limit"),
        ([INSIDE, replace(INSIDE, name="background")], "under a later box"),
    ],
)
def test_refuses_boxes_that_cannot_be_followed(boxes, message):
    with pytest.raises(LevelSegError, match=message):
        labels(boxes)


@pytest.mark.parametrize("value", [0, np.nan])
def test_refuses_a_constant_image(value):
    with pytest.raises(LevelSegError, match="constant"):
        BoxSession(IMAGE.with_array(np.full(IMAGE.shape, value)))


def test_refuses_a_model_without_its_layers(tmp_path):
    write_model(tmp_path / "empty.model", "boxes", {}, {"head": np.zeros(3)})
    with pytest.raises(LevelSegError, match="damaged"):
        segment_boxes(IMAGE, BOXES, model=tmp_path / "empty.model")


def test_a_real_liver(scans):
    case = scans / "boxes" / "chaos_ct"
    found = labels(levelseg.read_boxes(case / "liver.mrk.json"), levelseg.read_volume(case / "image.nii.gz"))
    assert dice(found == 1, levelseg.read_volume(case / "labels.nii.gz").array > 0) > 0.9
