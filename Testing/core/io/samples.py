"""Small volumes, and a view of files that does not go through our readers."""

import numpy as np
import SimpleITK as sitk
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from levelseg.volume import Volume

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha"]
seeds = st.integers(0, 2**32 - 1)


def oblique_volume(seed=0, shape=(4, 5, 6), dtype="int16"):
    """Numbered voxels at any angle, of either handedness."""
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(None, random).as_matrix() * random.uniform(0.3, 4, 3) * random.choice([-1, 1], 3)
    affine[:3, 3] = random.uniform(-300, 300, 3)
    return Volume((np.arange(np.prod(shape)) % 120).reshape(shape).astype(dtype), affine)


def assert_same(found, expected, millimetres=1e-3):
    np.testing.assert_array_equal(found.array, expected.array)
    np.testing.assert_allclose(found.affine, expected.affine, rtol=0, atol=millimetres)


def itk_read(path):
    image = sitk.ReadImage(str(path))
    lps = np.eye(4)
    lps[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    lps[:3, 3] = image.GetOrigin()
    return Volume(sitk.GetArrayFromImage(image), FLIP @ lps)


def itk_write(path, volume, compress=False):
    image = sitk.GetImageFromArray(volume.array, isVector=volume.array.ndim == 4)
    lps = (FLIP @ volume.affine)[:3]
    image.SetSpacing(volume.spacing[::-1].tolist())
    image.SetDirection((lps[:, :3] / volume.spacing)[:, ::-1].ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    sitk.WriteImage(image, str(path), compress)
    return path
