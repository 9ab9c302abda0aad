import numpy as np
import pytest

from levelseg.io.images import read_volume
from levelseg.kernels.resample import resample
from levelseg.tumor.atlas import ATLAS_FILE, load_atlas


def test_the_atlas_is_small_symmetric_and_the_right_way_up():
    atlas = load_atlas()
    assert ATLAS_FILE.stat().st_size < 3e6
    assert atlas.mask.array.sum() * atlas.mask.grid.voxel_ml == pytest.approx(1887, rel=0.01)
    mirrored = resample(atlas.t1, atlas.t1.grid, transform=np.diag([-1.0, 1.0, 1.0, 1.0]))
    np.testing.assert_array_equal(mirrored.array, atlas.t1.array)
    ventricle, centrum = (tuple(atlas.t1.grid.to_index(p).round().astype(int)) for p in ((8, 0, 20), (26, -10, 36)))
    assert atlas.csf.array[ventricle] > 0.8
    assert atlas.wm.array[centrum] > 0.9


def test_the_embedded_atlas_matches_its_source(scans):
    embedded = load_atlas().gm
    source = resample(read_volume(scans / "atlas" / "gm.nii.gz").standard(), embedded.grid)
    assert np.abs(embedded.array - source.array / 255).mean() < 0.005
