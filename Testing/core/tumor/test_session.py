import json

import numpy as np
import pytest

from levelseg import (
    Box,
    Cancelled,
    Grid,
    LevelSegError,
    TumorSession,
    TumorSettings,
    Volume,
    read_volume,
    segment_tumor,
)
from levelseg.kernels.components import label_components
from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import threads
from levelseg.progress import silent
from levelseg.tumor.belief import Belief
from levelseg.tumor.outline import draw_labels
from levelseg.tumor.surfaces import fit_surfaces
from Testing.core.tumor.heads import dice
from Testing.core.tumor.phantom import LARGE, SMALL, patient

HEALTHY = np.array([-26.0, 20.0, 24.0])


@pytest.fixture(scope="module")
def session():
    return TumorSession(patient()[0])


@pytest.fixture(scope="module")
def result(session):
    return session.segment()


def label_at(result, point):
    return result.labels.array[tuple(np.rint(result.labels.grid.to_index(point)).astype(int))]


def near(result, point, radius):
    grid = result.labels.grid
    return np.linalg.norm(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - point, axis=3) < radius


def test_both_lesions_are_found_with_their_parts(result):
    scans, truth = patient()
    assert result.labels.grid.matches(scans["t1c"].grid)
    for labels in ((1, 2, 3), (1, 3), (3,)):
        assert dice(np.isin(result.labels.array, labels), np.isin(truth.array, labels)) > 0.8
    assert [(s.label, s.name) for s in result.segments] == [(1, "Necrosis"), (2, "Oedema"), (3, "Enhancing tumour")]
    details = json.loads(json.dumps(result.details))
    assert details["lesion_count"] == 2
    assert details["whole_ml"] == pytest.approx(sum(details["parts_ml"].values()))
    np.testing.assert_allclose([lesion["centre_ras"] for lesion in details["lesions"]], [LARGE, SMALL], atol=2.5)
    np.testing.assert_allclose([lesion["diameter_mm"] for lesion in details["lesions"]], [44, 26], atol=8)
    assert "adult gliomas" in result.notes[-1]
    assert "not a medical device" in result.notes[-1]


def test_no_specks_of_necrosis_dot_the_rims(result):
    assert len(label_components(result.labels.array == 1)[1]) - 1 == 2


def test_maps_lie_in_the_labels_world(result):
    probability, brain = result.maps["probability"](), result.maps["brain_mask"]()
    assert probability.array.dtype == np.float32
    assert dice(probability.array > 0.5, result.labels.array > 0) > 0.95
    assert dice(brain.array > 0, patient()[0]["t1"].array > 0) > 0.97
    atlas, t1 = (resample(result.maps[name](), brain.grid).array[brain.array > 0] for name in ("atlas", "t1"))
    assert np.corrcoef(atlas, t1)[0, 1] > 0.5


def test_a_healthy_head_gives_an_empty_result_that_rules_nothing_out():
    session = TumorSession({"t1c": patient(radii=())[0]["t1c"]})
    assert label_at(session.segment([Box("tumour", HEALTHY, (10, 10, 10))]), HEALTHY) > 0
    result = session.segment()
    assert not result.labels.array.any()
    assert result.details["lesions"] == []
    assert "does not rule a tumour out" in result.notes[0]
    assert "Without T2 or FLAIR" in result.doubts[-1]


def test_a_belief_in_nothing_gives_empty_surfaces():
    nothing = Belief(Grid((4, 4, 4), np.eye(4)), np.zeros((3, 4, 4, 4), np.float32))
    assert not draw_labels(fit_surfaces(nothing.cropped(), [0.3] * 3, [], silent), nothing.grid).array.any()


def test_without_t1c_the_tumour_is_undivided_and_any_axis_order_or_thread_count_gives_the_same():
    flair, truth = patient()[0]["flair"], patient()[1]
    result = segment_tumor({"flair": flair})
    assert [(s.label, s.name) for s in result.segments] == [(2, "Whole tumour")]
    assert dice(result.labels.array == 2, truth.array > 0) > 0.8
    assert "parts_ml" not in result.details
    assert "without T1c" in result.notes[0]
    turned = Volume(flair.array.transpose(2, 0, 1), flair.affine[:, [2, 0, 1, 3]]).crop(np.s_[::-1, :, :])
    with threads(1):
        again = segment_tumor({"flair": turned})
    np.testing.assert_array_equal(again.labels.standard().array, result.labels.standard().array)


def test_a_limit_picks_one_lesion_without_preprocessing_again(session, result):
    messages = set()
    picked = session.segment([Box("Limit_1", SMALL, (44, 44, 44))], progress=lambda step: messages.add(step.message))
    np.testing.assert_array_equal(picked.labels.array, result.labels.array * near(result, SMALL, 25))
    assert messages <= {"Applying the boxes", "Evolving the surface", "Measuring the result", "Done"}


def test_a_background_box_removes_the_lesion_that_it_touches_and_no_other(session, result):
    corrected = session.segment([Box("background", SMALL, (16, 16, 16))])
    np.testing.assert_array_equal(corrected.labels.array, result.labels.array * ~near(result, SMALL, 25))
    np.testing.assert_array_equal(session.segment().labels.array, result.labels.array)


def test_a_box_adds_tumour_and_leaves_distant_parts_alone(session, result):
    corrected = session.segment([Box("tumour", HEALTHY, (10, 10, 0))])
    assert label_at(corrected, HEALTHY) > 0
    far = ~near(result, HEALTHY, 32)
    np.testing.assert_array_equal(corrected.labels.array[far], result.labels.array[far])


@pytest.mark.parametrize(("name", "label"), [("Necrosis", 1), ("edema 2", 2), ("Enhancing tumour", 3)])
def test_a_box_named_after_a_part_sets_it_and_a_later_box_wins(session, name, label):
    spot = np.add(LARGE, (0, 11, 0))
    boxes = [Box("background", spot, (6, 6, 6)), Box(name, spot, (6, 6, 6))]
    assert label_at(session.segment(boxes), spot) == label


def test_the_surface_is_previewed_and_a_cancelled_session_goes_on(session, result):
    def cancel(step):
        if step.preview:
            assert step.preview().array.any()
            raise Cancelled

    with pytest.raises(Cancelled):
        session.segment(progress=cancel)
    np.testing.assert_array_equal(session.segment().labels.array, result.labels.array)


def test_the_paper_preset_keeps_only_pieces_of_half_the_largest_size(session):
    fractions = []
    result = session.segment(settings=TumorSettings(preset="paper"), progress=lambda s: fractions.append(s.fraction))
    assert [s.name for s in result.segments] == ["Whole tumour"]
    assert dice(result.labels.array > 0, (patient()[1].array > 0) & near(result, LARGE, 25)) > 0.7
    assert result.details["lesion_count"] == 1
    assert not result.labels.array[near(result, SMALL, 15)].any()
    assert np.diff(fractions).min() > -1e-9


@pytest.mark.parametrize("statistics", ["gaussian", "diagonal"])
def test_the_papers_gaussians_find_the_lesion_within_a_limit(session, statistics):
    result = session.segment([Box("limit", LARGE, (50, 50, 50))], TumorSettings(preset="paper", statistics=statistics))
    assert dice(result.labels.array > 0, (patient()[1].array > 0) & near(result, LARGE, 25)) > 0.6


def test_a_result_lies_on_the_reference_in_that_references_world():
    (scans, truth), shift = patient(), np.eye(4)
    shift[:3, 3] = 12, -9, 6
    moved = {"t1c": scans["t1c"], "flair": Volume(scans["flair"].array, shift @ truth.affine)}
    on_flair = segment_tumor(moved, [Box("limit", LARGE + shift[:3, 3], (56, 56, 56))], reference="flair")
    assert on_flair.labels.grid.matches(moved["flair"].grid)
    np.testing.assert_allclose(on_flair.details["lesions"][0]["centre_ras"], LARGE + shift[:3, 3], atol=2.5)
    assert on_flair.details["lesion_count"] == 1

    planning = Grid((90, 80, 30), np.array([[0, -2.5, 0, 99], [2.5, 0, 0, -120], [0, 0, 5, -60], [0, 0, 0, 1.0]]))
    on_ct = segment_tumor(moved, reference=Volume(np.zeros(planning.shape), planning.affine))
    assert dice(on_ct.labels.array > 0, resample(truth, planning, nearest=True).array > 0) > 0.8


def test_requests_that_cannot_be_met_are_refused(session):
    scans = {"flair": patient()[0]["flair"]}
    with pytest.raises(LevelSegError, match="not among the scans"):
        TumorSession(scans, "t1")
    with pytest.raises(LevelSegError, match="shows none of the brain"):
        segment_tumor(scans, reference=Volume(np.zeros((4, 4, 4)), np.eye(4) + 500 * np.eye(4, k=3)))
    with pytest.raises(LevelSegError, match="outside the image"):
        session.segment([Box("tumour", (900, 0, 0), (5, 5, 5))])
    with pytest.raises(LevelSegError, match="belong to the paper preset"):
        session.segment(settings=TumorSettings(statistics="gaussian"))


@pytest.mark.parametrize("name", ["colin27", "mrtrix_sub01"])
def test_real_healthy_heads_give_under_a_millilitre(scans, name):
    assert segment_tumor({"t1": read_volume(scans / "heads" / name / "t1.nii.gz")}).details["whole_ml"] < 1
