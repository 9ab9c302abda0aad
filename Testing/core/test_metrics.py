from dataclasses import astuple
from itertools import permutations

import numpy as np
import pytest
from medpy.metric import binary
from scipy import ndimage

from levelseg.metrics import compare, surface_distances
from levelseg.result import Segment, Segmentation
from levelseg.volume import Volume

SPACING = (2.5, 0.7, 1.1)
AFFINE = np.diag([*SPACING, 1])


def segmentation(array, affine=AFFINE, names=None):
    names = names or {int(value): f"Label {value}" for value in np.unique(array) if value}
    return Segmentation(Volume(array, affine), tuple(Segment(v, name, (1, 0, 0)) for v, name in names.items()))


def blobs(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 30, 22)), 2.5)
    return np.digitize(field, np.quantile(field, [0.6, 0.85])).astype(np.uint8)


def slabs(*values):
    array = np.zeros((9, 6, 6), np.uint8)
    for index, value in enumerate(values):
        array[2 * index : 2 * index + 2] = value
    return array


def summary(result, reference):
    return [(score.name, score.label, score.reference_label, score.dice) for score in compare(result, reference)]


def test_every_measure_agrees_with_medpy():
    ours, theirs = blobs(0), blobs(1)
    pairs = [(ours == 1, theirs == 1), (ours == 2, theirs == 2), (ours > 0, theirs > 0)]
    for score, (a, b) in zip(compare(segmentation(ours), segmentation(theirs)), pairs, strict=True):
        distances = [measure(a, b, SPACING) for measure in (binary.hd, binary.hd95, binary.assd)]
        volumes = [mask.sum() * np.prod(SPACING) / 1000 for mask in (a, b)]
        assert astuple(score)[3:] == pytest.approx([binary.dc(a, b), binary.jc(a, b), *distances, *volumes])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_references_axis_order_and_extent_change_nothing(order):
    ours, theirs = segmentation(blobs(0)), np.pad(blobs(1)[3:-3], ((3, 3), (0, 0), (0, 0)))
    turned = Volume(theirs[3:].transpose(order), Volume(theirs, AFFINE).crop(np.s_[3:, :, :]).affine[:, [*order, 3]])
    flipped = turned.crop(np.s_[::-1, :, ::-1])
    scores = compare(ours, segmentation(flipped.array, flipped.affine))
    for score, expected in zip(scores, compare(ours, segmentation(theirs)), strict=True):
        assert astuple(score) == pytest.approx(astuple(expected))


def test_a_reference_on_a_finer_grid_counts_beyond_the_results_field_of_view():
    coarse = Volume(np.ones((4, 4, 4), np.uint8), np.diag([2, 2, 2, 1]))
    (score,) = compare(
        segmentation(coarse.array, coarse.affine),
        segmentation(np.ones((16, 8, 8), np.uint8), coarse.grid.resized((8, 8, 8)).affine),
    )
    assert (score.jaccard, score.hausdorff_mm) == (0.5, 8)
    assert (score.volume_ml, score.reference_volume_ml) == pytest.approx((0.512, 1.024))


def test_distances_are_true_on_a_tilted_grid_and_between_distant_scans():
    tilted, ours, theirs = np.eye(4), np.zeros((5, 5, 5), np.uint8), np.zeros((5, 5, 5), np.uint8)
    tilted[1, 0], ours[0, 0, 0], theirs[4, 1, 0] = 0.5, 1, 1
    assert compare(segmentation(ours, tilted), segmentation(theirs, tilted))[0].hausdorff_mm == pytest.approx(5)
    distant = np.eye(4)
    distant[:3, 3] = 2000, 3000, 6000
    (score,) = compare(segmentation(ours, np.eye(4)), segmentation(ours, distant))
    assert (score.dice, score.mean_distance_mm) == (0, pytest.approx(7000))


def test_a_missed_segment_has_no_distances_and_two_empty_ones_agree():
    nothing = segmentation(slabs())
    assert astuple(compare(nothing, segmentation(slabs(1)))[0])[:9] == ("Label 1", None, 1, 0, 0, None, None, None, 0)
    assert astuple(compare(nothing, nothing)[0]) == ("All labels", None, None, 1, 1, 0, 0, 0, 0, 0)


def test_real_names_pair_by_name_and_placeholders_by_value():
    ours = segmentation(slabs(1, 2), names={1: "Left kidney", 2: "Liver"})
    named = segmentation(slabs(2, 1), names={1: "liver", 2: "left_kidney"})
    assert summary(ours, named) == [("Left kidney", 1, 2, 1), ("Liver", 2, 1, 1), ("All labels", None, None, 1)]
    unnamed = segmentation(slabs(2, 1), names={1: "Segment_1", 2: "Segment_2"})
    assert summary(unnamed, ours) == [("Left kidney", 1, 1, 0), ("Liver", 2, 2, 0), ("All labels", None, None, 1)]


def test_tumours_pair_with_the_labels_of_brats():
    brats = segmentation(slabs(1, 2, 4))
    assert summary(segmentation(slabs(2, 2, 2), names={2: "Whole tumour"}), brats) == [("Whole tumour", 2, None, 1)]
    parts = segmentation(slabs(1, 2, 3), names={1: "Necrosis", 2: "Oedema", 3: "Enhancing tumour"})
    assert summary(parts, brats)[2:] == [("Enhancing tumour", 3, 4, 1), ("All labels", None, None, 1)]


@pytest.mark.parametrize("label", [None, 2])
def test_surface_distances_lie_on_the_surface_voxels(label):
    ours, theirs = blobs(0), blobs(1)
    a, b = ((array == label if label else array > 0) for array in (ours, theirs))
    own, other = (mask & ~ndimage.binary_erosion(mask) for mask in (a, b))
    found = surface_distances(segmentation(ours), segmentation(theirs), label)
    voxels = found.grid.to_index(np.argwhere(own) * SPACING).round().astype(int)
    expected = ndimage.distance_transform_edt(~other, SPACING)[own]
    np.testing.assert_allclose(found.array[tuple(voxels.T)], expected, rtol=1e-5)
    at_vertices = ndimage.map_coordinates(found.array, voxels.T + 0.5, order=1)
    assert np.abs(at_vertices - expected).mean() < 0.5


def test_surface_distances_are_unknown_if_a_side_is_empty():
    something, nothing = segmentation(slabs(1)), segmentation(slabs())
    assert np.isnan(surface_distances(something, nothing).array).all()
    assert np.isnan(surface_distances(nothing, something).array).all()
