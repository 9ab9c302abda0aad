import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import pdist

from levelseg import Volume
from levelseg.tumor.measures import measure_lesions
from levelseg.tumor.scores import score_labels

SHEARED = np.array([[0, 0.5, 0, 9], [1, 0, 0.4, -3], [0, 0, 6, 2], [0, 0, 0, 1]])


@given(st.integers(0, 999), st.sampled_from([0, 0.03, 0.1, 0.9]))
def test_lesions_match_a_search_of_every_pair(seed, density):
    labels = Volume((np.random.default_rng(seed).random((6, 9, 7)) < density) * np.uint8(2), SHEARED)
    pieces, count = ndimage.label(labels.array, np.ones((3, 3, 3)))
    clouds = sorted((labels.grid.to_world(np.argwhere(pieces == n + 1)) for n in range(count)), key=len, reverse=True)
    expected = [[0.003 * len(points), pdist(points).max(initial=0), *points.mean(axis=0)] for points in clouds]
    found = [[lesion["volume_ml"], lesion["diameter_mm"], *lesion["centre_ras"]] for lesion in measure_lesions(labels)]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_regions_are_scored_as_brats_nests_them():
    labels, ranks = (Volume(np.array([[row]], np.uint8), np.eye(4)) for row in ([2, 2, 1, 3, 3, 0], [1, 2, 2, 2, 3, 1]))
    scores = score_labels(labels, ranks, divided=True)
    np.testing.assert_allclose(
        [scores[k] for k in ("whole", "core", "enhancing", "jaccard")], [10 / 11, 6 / 7, 2 / 3, 5 / 6]
    )
