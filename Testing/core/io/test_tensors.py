import nibabel
import nrrd
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.io.utils import nifti1_symmat
from dipy.reconst.dti import TensorModel, lower_triangular
from scipy.spatial.transform import Rotation

from benchmarks.fiber_phantoms import channels_of, matrices_of
from levelseg import LevelSegError, read_tensors, read_volume

TURN = Rotation.from_euler("xyz", (20, -30, 50), degrees=True).as_matrix()
FRAME = Rotation.from_euler("xyz", (70, 10, -25), degrees=True).as_matrix()
SPACES = {
    "right-anterior-superior": np.diag([1.0, 1, 1]),
    "left-anterior-superior": np.diag([-1.0, 1, 1]),
    "LPS": np.diag([-1.0, -1, 1]),
}
_AXES = Rotation.random(60, rng=0).as_matrix().reshape(3, 4, 5, 3, 3)
RAS = _AXES * [1.5e-3, 5e-4, 3e-4] @ _AXES.swapaxes(3, 4)
"""Tensors by i, j, k."""

DIRECTIONS = np.vstack([np.zeros(3), Rotation.random(20, rng=1).apply([1, 0, 0])])
STRENGTHS = np.array([0] + [1000] * 10 + [2000] * 10)


def affine(handedness=1):
    return nibabel.affines.from_matvec(TURN * [2 * handedness, 2.5, 3], [10, -20, 30])


def along(axes):
    return axes.T @ RAS @ axes


def save_nifti(path, array, handedness=1):
    nibabel.save(nibabel.Nifti1Image(array.astype(np.float32), affine(handedness)), path)
    return path


def save_nrrd(path, array, kind, space="LPS", frame=FRAME, **fields):
    header = {
        "space": space,
        "kinds": [kind, "domain", "domain", "domain"],
        "space directions": np.vstack([np.full(3, np.nan), (SPACES[space] @ affine()[:3, :3]).T]),
        "space origin": SPACES[space] @ affine()[:3, 3],
    }
    header |= fields if frame is None else fields | {"measurement frame": frame.T}
    nrrd.write(str(path), np.moveaxis(array.reshape(3, 4, 5, -1), 3, 0), header)
    return path


def save_weighted(folder, handedness=1, noise=0.0):
    """FSL's rule, spelled the other way round: the bvecs follow the voxel axes of the left-handed copy."""
    signals = 900 * np.exp(-STRENGTHS * np.einsum("ni,...ij,nj->...n", DIRECTIONS, RAS, DIRECTIONS))
    signals += noise * np.random.default_rng(0).normal(size=signals.shape)
    np.savetxt(folder / "dwi.bval", STRENGTHS[None])
    np.savetxt(folder / "dwi.bvec", (DIRECTIONS @ (TURN * [-1, 1, 1])).T)
    return save_nifti(folder / "dwi.nii.gz", signals, handedness)


def assert_right(volume, handedness=1):
    np.testing.assert_allclose(volume.grid.ijk_to_ras, affine(handedness), atol=1e-5)
    np.testing.assert_allclose(matrices_of(volume.array.swapaxes(0, 2)), RAS, atol=1e-8)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("kind", ["3D-matrix", "3D-symmetric-matrix", "3D-masked-symmetric-matrix"])
def test_nrrd_in_any_space_and_measurement_frame(tmp_path, space, kind):
    stored = along(SPACES[space] @ FRAME)
    array = stored if kind == "3D-matrix" else channels_of(stored)
    if "masked" in kind:
        array = np.insert(array, 0, 1, axis=3)
    assert_right(read_tensors(save_nrrd(tmp_path / "t.nrrd", array, kind, space)))


def test_a_masked_tensor_is_zero(tmp_path):
    path = save_nrrd(tmp_path / "t.nrrd", np.insert(channels_of(RAS), 0, 0, axis=3), "3D-masked-symmetric-matrix")
    assert not read_tensors(path).array.any()


@pytest.mark.parametrize("handedness", [1, -1])
@pytest.mark.parametrize(
    ("order", "frame", "places"),
    [
        ("upper", "fsl", [0, 1, 2, 4, 5, 8]),
        ("lower", "voxel", [0, 3, 4, 6, 7, 8]),
        ("diagonal", "ras", [0, 4, 8, 1, 2, 5]),
        (None, "lps", range(9)),
    ],
)
def test_nifti_in_each_order_and_frame(tmp_path, order, frame, places, handedness):
    axes = {"fsl": TURN * [-1, 1, 1], "voxel": TURN * [handedness, 1, 1], "ras": np.eye(3), "lps": SPACES["LPS"]}
    path = save_nifti(tmp_path / "t.nii", along(axes[frame]).reshape(3, 4, 5, 9)[..., places], handedness)
    assert_right(read_tensors(path, order=order, frame=frame), handedness)


def test_what_a_file_leaves_open_is_asked_for(tmp_path):
    plain = save_nifti(tmp_path / "plain.nii", channels_of(RAS))
    with pytest.raises(LevelSegError, match="--tensor-order"):
        read_tensors(plain, frame="ras")
    declared = tmp_path / "declared.nii"
    nibabel.save(nifti1_symmat(lower_triangular(RAS), affine=affine()), declared)
    for path in (declared, save_nrrd(tmp_path / "t.nrrd", RAS, "3D-matrix", frame=None)):
        with pytest.raises(LevelSegError, match="along which axes"):
            read_tensors(path)
        assert_right(read_tensors(path, frame="ras"))
        with pytest.raises(LevelSegError, match="levelseg fibers"):
            read_volume(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": "ras"}, "fixes its tensor frame"),
        ({"order": "lower"}, "fixes its tensor order"),
        ({"order": "fsl"}, "must be one of"),
        ({"bval": "a", "bvec": "b"}, "already holds tensors"),
    ],
)
def test_options_that_contradict_the_file_are_refused(tmp_path, options, message):
    with pytest.raises(LevelSegError, match=message):
        read_tensors(save_nrrd(tmp_path / "t.nrrd", channels_of(RAS), "3D-symmetric-matrix"), **options)


def test_other_images_are_refused(tmp_path):
    signals = np.random.default_rng(0).random((3, 4, 5, 9))
    for path, message in [
        (save_nifti(tmp_path / "scalar.nii", signals[..., 0]), "scalar image"),
        (save_nifti(tmp_path / "colour.nii", signals[..., :3]), "3 volumes"),
        (save_nifti(tmp_path / "weighted.nii", signals), "--bval and --bvec"),
        (save_nrrd(tmp_path / "weighted.nrrd", signals, "list", modality="DWMRI"), "diffusion-weighted NRRD"),
        (save_nrrd(tmp_path / "flat.nrrd", RAS, "3D-matrix", frame=np.ones((3, 3))), "not invertible"),
        (tmp_path, "is a folder"),
    ]:
        with pytest.raises(LevelSegError, match=message):
            read_tensors(path)


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_diffusion_weighted_image_is_fitted_in_fsls_frame(tmp_path, handedness):
    assert_right(read_tensors(save_weighted(tmp_path, handedness)), handedness)


def test_gradients_as_columns_from_a_windows_editor(tmp_path):
    path = save_weighted(tmp_path)
    for name in ("bval", "bvec"):
        values = np.loadtxt(tmp_path / f"dwi.{name}").T
        np.savetxt(tmp_path / f"{name}s", values, delimiter=", ", newline="\r\n\r\n", encoding="utf-8-sig")
        (tmp_path / f"dwi.{name}").unlink()
    assert_right(read_tensors(path, bval=tmp_path / "bvals", bvec=tmp_path / "bvecs"))


def test_the_fit_of_noisy_signals_matches_dipy(tmp_path):
    path = save_weighted(tmp_path, noise=8)
    expected = TensorModel(gradient_table(STRENGTHS, bvecs=DIRECTIONS)).fit(nibabel.load(path).get_fdata())
    np.testing.assert_allclose(matrices_of(read_tensors(path).array.swapaxes(0, 2)), expected.quadratic_form, atol=1e-8)


def test_voxels_without_signal_get_no_tensor_and_noise_makes_none_negative(tmp_path):
    path = save_weighted(tmp_path, noise=150)
    signals = nibabel.load(path).get_fdata()
    signals[0, 0, 0], signals[0, 0, 1, 4] = 0, np.nan
    tensors = matrices_of(read_tensors(save_nifti(path, signals)).array.swapaxes(0, 2)).reshape(-1, 3, 3)
    assert not tensors[:2].any()
    assert (np.linalg.eigvalsh(tensors[2:]) > 0).all()


@pytest.mark.parametrize(
    ("strengths", "directions", "message"),
    [
        (STRENGTHS[1:], DIRECTIONS, "21 volumes"),
        (STRENGTHS, DIRECTIONS[1:], "20 x 3"),
        (STRENGTHS[::-1], DIRECTIONS[::-1], "not the brightest"),
        (STRENGTHS[::-1], DIRECTIONS, "no direction"),
        (STRENGTHS, DIRECTIONS * 2, "unit directions"),
        (STRENGTHS, DIRECTIONS * [1, 1, 0], "do not determine"),
        (STRENGTHS * 0, DIRECTIONS, "do not determine"),
    ],
)
def test_gradients_that_do_not_fit_are_refused(tmp_path, strengths, directions, message):
    path = save_weighted(tmp_path)
    np.savetxt(tmp_path / "dwi.bval", strengths[None])
    np.savetxt(tmp_path / "dwi.bvec", directions.T)
    with pytest.raises(LevelSegError, match=message):
        read_tensors(path)
