import gzip
import subprocess
import sys
from itertools import permutations

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import assume, given
from hypothesis import strategies as st

from levelseg.errors import LevelSegError
from levelseg.io.images import read_stored, read_volume, source_files, write_volume
from levelseg.volume import Volume
from Testing.core.io.samples import FLIP, SUFFIXES, assert_same, itk_read, itk_write, oblique_volume, seeds

TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
VOLUME = oblique_volume()
IJK_TO_RAS = VOLUME.grid.ijk_to_ras


def nifti(array=VOLUME.array, kind=nibabel.Nifti1Image, **header):
    """`array` runs k, j, i, and then over any further axes."""
    image = kind(array.transpose(2, 1, 0, *range(3, array.ndim)), IJK_TO_RAS, dtype=array.dtype)
    for key, value in header.items():
        image.header[key] = value
    return image


def raw_nifti(path, array=VOLUME.array, **fields):
    """Past nibabel's own corrections of a header."""
    content = nifti(array).to_bytes()
    header = nibabel.Nifti1Header(content[:348], check=False)
    for key, value in fields.items():
        header[key] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


def teem(path, array=VOLUME.array, matrix=FLIP @ IJK_TO_RAS, **header):
    place = {"space": "left-posterior-superior", "space directions": matrix[:3, :3].T, "space origin": matrix[:3, 3]}
    nrrd.write(str(path), array, place | {k.replace("_", " "): v for k, v in header.items()}, index_order="C")
    return path


@given(
    seeds,
    st.sampled_from(SUFFIXES),
    st.sampled_from(TYPES),
    st.tuples(*[st.integers(1, 5)] * 3),
    st.sampled_from([(), (), (3,), (5,)]),
    st.booleans(),
)
def test_we_and_itk_read_each_other(tmp_path_factory, seed, suffix, dtype, shape, channels, compress):
    assume(shape[0] > 1 or not channels)  # ITK drops the third axis of one slice of vectors.
    volume, path = oblique_volume(seed, shape + channels, dtype), tmp_path_factory.mktemp("trip") / f"a{suffix}"
    write_volume(path, volume)
    assert_same(itk_read(path), volume)
    for found in (read_volume(path), read_volume(itk_write(path, volume, compress))):
        assert_same(found, volume)
        assert found.array.dtype == dtype and found.array.flags.c_contiguous and found.array.flags.writeable


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_axis_order_is_the_same_volume(tmp_path, suffix):
    for order in permutations(range(3)):
        turned = Volume(VOLUME.array.transpose(order), VOLUME.affine[:, [*order, 3]]).crop(np.s_[::-1, :, :])
        write_volume(tmp_path / f"a{suffix}", turned)
        assert_same(read_volume(tmp_path / f"a{suffix}").standard(), VOLUME.standard())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", ["bool", "float16", ">i2", ">f4"])
def test_unusual_arrays_are_written(tmp_path, suffix, dtype):
    volume = oblique_volume(dtype=dtype)
    write_volume(tmp_path / f"a{suffix}", volume)
    assert_same(itk_read(tmp_path / f"a{suffix}"), volume)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_upper_case_and_other_scripts_in_a_path(tmp_path, suffix):
    path = tmp_path / "Müller 脳 мозг" / f"scan é 1.5T{suffix.upper()}"
    path.parent.mkdir()
    write_volume(path, VOLUME)
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert_same(read_volume(path), VOLUME)


def test_the_named_file_is_read_beside_its_twin(tmp_path):
    other = oblique_volume(1).with_array(VOLUME.array + 1)
    write_volume(tmp_path / "a.nii", VOLUME)
    write_volume(tmp_path / "a.nii.gz", other)
    assert_same(read_volume(tmp_path / "a.nii"), VOLUME)
    assert_same(read_volume(tmp_path / "a.nii.gz"), other)


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd", "a.hdr", "a.img", "a.img.gz"])
@pytest.mark.parametrize("compress", [False, True])
def test_detached_voxels(tmp_path, name, compress):
    path = itk_write(tmp_path / name, VOLUME, compress)
    assert_same(read_volume(path), VOLUME)
    assert sorted(source_files(path)) == sorted(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.hdr", "a.gipl", "a.vtk"]
)
@pytest.mark.parametrize("compress", [False, True])
def test_a_truncated_file_is_refused(tmp_path, capfd, name, compress):
    noise = np.random.default_rng(0).integers(0, 9999, (12, 12, 12), "int16")
    path = itk_write(tmp_path / name, Volume(noise, np.eye(4)[:, [2, 1, 0, 3]]), compress)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    whole = data.read_bytes()
    for length in (len(whole) - 2, len(whole) // 2, 100, 0):
        data.write_bytes(whole[:length])
        with pytest.raises(LevelSegError, match=r"damaged|no NIfTI header|not an image"):
            read_volume(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_flipped_bit_in_compressed_voxels_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_volume(path, Volume(np.random.default_rng(0).random((9, 9, 9)), np.eye(4)))
    content = bytearray(path.read_bytes())
    content[-500] ^= 1
    path.write_bytes(content)
    with pytest.raises(LevelSegError, match="damaged"):
        read_volume(path)


@given(seeds, st.sampled_from([".nii", ".nrrd", ".mha"]))
def test_a_damaged_header_gives_a_volume_or_our_error(tmp_path_factory, seed, suffix):
    path, random = tmp_path_factory.mktemp("fuzz") / f"a{suffix}", np.random.default_rng(seed)
    write_volume(path, VOLUME)
    whole = np.fromfile(path, np.uint8)
    for _ in range(8):
        content = whole.copy()
        content[random.integers(0, 340, 2)] = random.choice(list(b"\0\x7f\xff-09 \n"), 2)
        content.tofile(path)
        try:
            assert np.isfinite(read_volume(path).array).all()
        except LevelSegError as error:
            assert path.name in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_header_that_claims_too_much_is_refused_under_a_memory_cap(tmp_path):
    for side in (1200, 30000):
        raw_nifti(tmp_path / f"{side}.nii", dim=[3, side, side, side, 1, 1, 1, 1])
        (tmp_path / f"{side}.nii.gz").write_bytes(gzip.compress((tmp_path / f"{side}.nii").read_bytes()))
        for suffix in (".nrrd", ".mha"):
            path = tmp_path / f"{side}{suffix}"
            write_volume(path, VOLUME)
            path.write_bytes(path.read_bytes().replace(b" 6 5 4\n", f" {side} {side} {side}\n".encode()))
    script = """if True:
        import pathlib, resource, sys
        from levelseg.io import images, metaimage, nifti, nrrd
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
        for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
            try:
                images.read_volume(path)
            except images.LevelSegError as error:
                print(error)
    """
    lines = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True, encoding="utf-8").splitlines()
    assert ["cut short" in line for line in lines] == [True] * 4 + [False] * 4
    assert all("the limit is" in line for line in lines[4:])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("gone.nii", None, "No such file"), ("gone.x", None, "No such file"), ("a.txt", b"hello", "known format")],
)
def test_what_is_no_image(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(LevelSegError, match=message):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_a_fourth_axis_needs_a_choice(tmp_path, name):
    frames = np.stack([VOLUME.array, VOLUME.array + 1])
    sitk.WriteImage(sitk.GetImageFromArray(frames, isVector=False), tmp_path / name)
    with pytest.raises(LevelSegError, match=r"2 volumes.*--channels.*--frame 0 to 1"):
        read_volume(tmp_path / name)
    with pytest.raises(LevelSegError, match="no frame 2"):
        read_volume(tmp_path / name, frame=2)
    with pytest.raises(LevelSegError, match="not both"):
        read_volume(tmp_path / name, frame=0, channels=True)
    np.testing.assert_array_equal(read_volume(tmp_path / name, frame=1).array, frames[1])
    np.testing.assert_array_equal(read_volume(tmp_path / name, channels=True).array, np.moveaxis(frames, 0, 3))
    sitk.WriteImage(sitk.GetImageFromArray(frames[:1], isVector=False), tmp_path / name)
    np.testing.assert_array_equal(read_volume(tmp_path / name).array, frames[0])


def test_a_slicer_sequence_is_not_taken_for_channels(tmp_path):
    directions = np.vstack([[np.nan] * 3, (FLIP @ IJK_TO_RAS)[:3, :3].T])
    frames = np.stack([VOLUME.array + 1, VOLUME.array], axis=-1)
    path = teem(tmp_path / "a.seq.nrrd", frames, kinds=["list", *["domain"] * 3], space_directions=directions)
    with pytest.raises(LevelSegError, match="--frame"):
        read_volume(path)
    assert_same(read_volume(path, frame=1), VOLUME)


def test_five_axes_are_refused(tmp_path):
    nifti(np.zeros((2, 2, 2, 2, 2), "uint8")).to_filename(tmp_path / "a.nii")
    with pytest.raises(LevelSegError, match="5 axes"):
        read_volume(tmp_path / "a.nii", channels=True)


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha", "a.tif"])
def test_a_file_with_two_axes_is_one_slice(tmp_path, name):
    image = sitk.GetImageFromArray(VOLUME.array[0])
    image.SetSpacing((0.5, 2))
    sitk.WriteImage(image, tmp_path / name)
    found = read_volume(tmp_path / name)
    np.testing.assert_array_equal(found.array, VOLUME.array[:1])
    np.testing.assert_allclose(found.grid.ijk_to_ras, np.diag([-0.5, -2, 1, 1]), atol=1e-5)


def test_tensors_are_sent_to_fibers(tmp_path):
    tensors = np.arange(48, dtype="float32").reshape(2, 2, 2, 6)
    nifti(tensors[:, :, :, None], intent_code=1005).to_filename(tmp_path / "a.nii")
    directions = np.vstack([[np.nan] * 3, np.eye(3)])
    teem(tmp_path / "a.nrrd", tensors, kinds=["3D-symmetric-matrix", *["space"] * 3], space_directions=directions)
    for path in tmp_path.iterdir():
        with pytest.raises(LevelSegError, match=r"tensors.*levelseg fibers"):
            read_volume(path, channels=True)
        np.testing.assert_array_equal(read_stored(path).volume.array, tensors)


def test_nan_and_infinity_are_filled_in(tmp_path):
    clean = np.tile(np.arange(10, 18, dtype="float32"), (8, 8, 1))
    clean[:3] = 10
    spoilt = clean.copy()
    spoilt[:3], spoilt[5, 5, 5], spoilt[6, 2, 3], spoilt[7, 7, 7] = np.nan, np.inf, np.nan, -np.inf
    write_volume(tmp_path / "a.nii", Volume(spoilt, np.eye(4)))
    np.testing.assert_array_equal(read_volume(tmp_path / "a.nii").array, clean)
    write_volume(tmp_path / "a.nii", Volume(spoilt[:3], np.eye(4)))
    with pytest.raises(LevelSegError, match="only NaN"):
        read_volume(tmp_path / "a.nii")


def test_forms_of_nifti(tmp_path):
    big_endian = nibabel.Nifti1Image(VOLUME.array.T, IJK_TO_RAS, nibabel.Nifti1Header(endianness=">"))
    extended = nifti()
    extended.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 999))
    trailing = nifti(VOLUME.array[..., None, None])
    for image in (nifti(kind=nibabel.Nifti2Image), big_endian, extended, trailing):
        image.to_filename(tmp_path / "a.nii.gz")
        assert_same(read_volume(tmp_path / "a.nii.gz"), VOLUME)
    # A browser may unpack a download and keep its name.
    assert_same(read_volume(raw_nifti(tmp_path / "unpacked.nii.gz")), VOLUME)


def test_nifti_colour_and_complex_voxels(tmp_path):
    colour = oblique_volume(0, (4, 5, 6, 3), "uint8")
    nifti(colour.array.view([(name, "u1") for name in "RGB"])[..., 0]).to_filename(tmp_path / "a.nii")
    assert_same(read_volume(tmp_path / "a.nii"), colour)
    nifti(VOLUME.array.astype("complex64")).to_filename(tmp_path / "a.nii")
    with pytest.raises(LevelSegError, match="magnitude"):
        read_volume(tmp_path / "a.nii")


@pytest.mark.parametrize(("slope", "intercept"), [(0.25, -1024), (2.0**-110, 0), (1, 2.0**30), (-2, 0)])
def test_nifti_intensity_scale(tmp_path, slope, intercept):
    found = read_volume(raw_nifti(tmp_path / "a.nii", scl_slope=slope, scl_inter=intercept))
    np.testing.assert_array_equal(found.array, VOLUME.array * float(slope) + intercept)


@pytest.mark.parametrize("qform_code", [0, 1, 2])
@pytest.mark.parametrize("sform_code", [0, 1, 2])
@pytest.mark.parametrize("fields", [{}, {"xyzt_units": 1}, {"xyzt_units": 3}, {"pixdim": [1, 2, 3, 4, 1, 1, 1, 1]}])
def test_a_nifti_lies_where_itk_puts_it(tmp_path, qform_code, sform_code, fields):
    path = raw_nifti(tmp_path / "a.nii", qform_code=qform_code, sform_code=sform_code, qoffset_x=77, **fields)
    expected = itk_read(path)
    assert_same(read_volume(path), expected, 1e-3 * expected.spacing.min())


@pytest.mark.parametrize("qform_code", [0, 1])
def test_a_slightly_skewed_sform_survives_a_round_trip(tmp_path, qform_code):
    skewed = IJK_TO_RAS.copy()
    skewed[:3, 2] += 0.002 * skewed[:3, 0]
    image = nibabel.Nifti1Image(VOLUME.array.T, skewed)
    image.set_qform(skewed, qform_code)
    image.to_filename(tmp_path / "a.nii")
    found = read_volume(tmp_path / "a.nii")
    assert_same(found, Volume.from_ijk_to_ras(VOLUME.array, skewed))
    write_volume(tmp_path / "b.nii", found)
    assert_same(read_volume(tmp_path / "b.nii"), found)
    assert_same(itk_read(tmp_path / "b.nii"), found, 0.02)


def test_a_sheared_grid_is_kept_or_refused(tmp_path):
    sheared = Volume(VOLUME.array, [[1, 0, 0, 0], [0.3, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    with pytest.raises(LevelSegError, match=r"sheared.*\.nrrd"):
        write_volume(tmp_path / "a.nii.gz", sheared)
    assert not any(tmp_path.iterdir())
    for name in ("a.nrrd", "a.mha"):
        write_volume(tmp_path / name, sheared)
        assert_same(read_volume(tmp_path / name), sheared)
        assert_same(itk_read(tmp_path / name), sheared)


@pytest.mark.parametrize(
    "header",
    [
        {"space": "right-anterior-superior", "matrix": IJK_TO_RAS},
        {"space": "RAS", "matrix": IJK_TO_RAS},
        {"space": "left-anterior-superior", "matrix": np.diag([-1, 1, 1, 1]) @ IJK_TO_RAS},
        {"space_units": ["cm"] * 3, "matrix": FLIP @ IJK_TO_RAS / 10},
        {"encoding": "raw", "array": VOLUME.array.astype(">i2")},
        {"encoding": "bzip2"},
        {"encoding": "ascii"},
    ],
)
def test_forms_of_nrrd(tmp_path, header):
    found = read_volume(teem(tmp_path / "a.nrrd", **header))
    assert_same(found, VOLUME)
    assert found.array.dtype.isnative and found.array.flags.writeable


@pytest.mark.parametrize(
    ("lines", "content"),
    [
        ("ElementByteOrderMSB = True\nHeaderSize = -1\nElementDataFile = a.raw", b"junk\0\1\0\2"),
        ("HeaderSize = 3\nElementDataFile = a.raw", b"abc\1\0\2\0junk"),
        ("BinaryData = False\nElementDataFile = a.raw", b"1 2\n"),
        ("ElementDataFile = LIST\na.raw", b"\1\0\2\0"),
    ],
)
def test_forms_of_metaimage(tmp_path, lines, content):
    place = "Position = 1 2 3\nElementSize = 2 3 4\nOrientation = 0 1 0 0 0 1 1 0 0"
    (tmp_path / "a.mhd").write_text(
        f"NDims = 3\nDimSize = 2 1 1\n{place}\nElementType = MET_SHORT\n{lines}\n", encoding="utf-8"
    )
    (tmp_path / "a.raw").write_bytes(content)
    assert read_volume(tmp_path / "a.mhd").array.tolist() == [[[1, 2]]]
    assert_same(read_volume(tmp_path / "a.mhd"), itk_read(tmp_path / "a.mhd"))


def test_large_compressed_voxels_are_read_in_parts(tmp_path):
    volume = Volume(np.random.default_rng(0).integers(0, 3, (40, 200, 200), "int16"), np.eye(4))
    volume.array[10:] = 0
    for suffix in SUFFIXES[1:]:
        assert_same(read_volume(itk_write(tmp_path / f"a{suffix}", volume, True)), volume)


def test_a_nrrd_header_with_windows_line_ends(tmp_path):
    path = itk_write(tmp_path / "a.nhdr", VOLUME)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(read_volume(path), VOLUME)


def test_a_library_never_quotes_the_header(tmp_path):
    path = tmp_path / "a.nrrd"
    path.write_text("NRRD0004\nJane Doe 19700101\n\n", encoding="utf-8")
    with pytest.raises(LevelSegError) as caught:
        read_volume(path)
    assert "Doe" not in str(caught.value) and caught.value.__suppress_context__
