import logging
import shutil
import sys
import warnings

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from scipy.ndimage import map_coordinates

from levelseg.errors import LevelSegError
from levelseg.io.cases import find_box_case, find_case
from levelseg.io.images import read_volume, write_volume
from levelseg.io.segmentations import check_source, read_segmentation, write_segmentation
from levelseg.result import Code, Segment, Segmentation
from Testing.core.io.samples import assert_same, itk_read, seeds
from Testing.core.io.scanner import SECRETS, brightness, enhanced, item, make_slices, pixel_positions, rescale, save

UNEVEN = [0, 2, 4, 6, 6.9, 10.4, 13.9, 17.4]
TO_RAS = np.array([-1, -1, 1])


def at_pixels(volume, dataset, order=1):
    indices = volume.grid.to_index(pixel_positions(dataset) * TO_RAS)
    return map_coordinates(volume.array.astype(float), np.moveaxis(indices, -1, 0), order=order, mode="nearest")


def refusal(function, *arguments, **options):
    with pytest.raises(LevelSegError) as caught:
        function(*arguments, **options)
    assert not any(secret.lower() in str(caught.value).lower() for secret in SECRETS)
    return str(caught.value)


@settings(max_examples=12)
@given(seeds, st.sampled_from([0, -18.5, 25]), st.sampled_from([range(0, 16, 2), UNEVEN]), st.booleans())
def test_every_slice_lands_where_its_header_says(tmp_path_factory, seed, tilt, heights, one_file):
    slices = make_slices(heights, tilt, seed)
    folder = save(tmp_path_factory.mktemp("series"), enhanced(slices[::-1]) if one_file else slices)
    volume = read_volume(folder)
    for dataset in slices[:-1]:
        np.testing.assert_allclose(at_pixels(volume, dataset)[5:-5, 1:-1], dataset.pixel_array[5:-5, 1:-1], atol=1.5)
    write_volume(folder / "a.nii", volume)
    assert_same(itk_read(folder / "a.nii"), volume)


def test_a_regular_series_is_the_one_that_itk_reads(tmp_path):
    folder = save(tmp_path / "Müller 脳", make_slices(seed=1))
    sitk.WriteImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))), tmp_path / "a.nrrd")
    assert_same(read_volume(folder), itk_read(tmp_path / "a.nrrd"))


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless])
@pytest.mark.parametrize("one_file", [False, True])
def test_compression_and_each_slices_own_rescaling(tmp_path, capfd, syntax, one_file):
    slices = make_slices()
    for dataset, slope in zip(slices, [0.5, 1, 2, 0.25] * 2, strict=True):
        rescale(dataset, slope, -100 * dataset.InstanceNumber)
    expected = [one.pixel_array * float(one.RescaleSlope) + float(one.RescaleIntercept) for one in slices]
    files = enhanced(slices) if one_file else slices
    for dataset in files if syntax else ():
        dataset.compress(syntax)
    np.testing.assert_array_equal(read_volume(save(tmp_path, files)).array, expected)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("bits", [12, 16])
def test_sign_and_unused_bits_are_read_as_pydicom_reads_them(tmp_path, syntax, signed, bits):
    slices, random = make_slices(), np.random.default_rng(0)
    for dataset in slices:
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = random.bytes(len(dataset.PixelData)), syntax
        dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = bits, bits - 1, signed
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
    np.testing.assert_array_equal(read_volume(save(tmp_path, slices)).array, [one.pixel_array for one in slices])


def test_whole_numbers_stay_whole(tmp_path):
    slices = make_slices()
    stored = np.array([dataset.pixel_array for dataset in slices], int)
    for slope, intercept, dtype in [(1, -1024, np.int16), (100, 0, np.int32)]:
        for dataset in slices:
            dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept
        array = read_volume(save(tmp_path, slices)).array
        assert array.dtype == dtype and (array == stored * slope + intercept).all()


def test_stray_files_copies_and_old_files_change_nothing(tmp_path):
    slices = make_slices()
    clean = read_volume(save(tmp_path / "clean", slices))
    folder = save(tmp_path / "messy" / "deep", slices[1:])
    shutil.copy(next(folder.iterdir()), folder.parent / "copy.dcm")
    del slices[0].file_meta
    slices[0].preamble = None
    slices[0].save_as(folder / "old", implicit_vr=True)
    for name, content in {
        "notes.txt": b"hello",
        "empty": b"",
        ".DS_Store": b"\0\0",
        "a.bin": b"\x08\0\1\0junk",
    }.items():
        (folder / name).write_bytes(content)
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID=uid.generate_uid(), InstanceNumber=1)
    report.file_meta = slices[1].file_meta
    planning = make_slices([3], 90, SeriesInstanceUID=slices[0].SeriesInstanceUID)
    save(folder, [report, *planning, *make_slices([0, 5], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])])
    assert_same(read_volume(folder.parent), clean, 0)


@pytest.mark.parametrize(
    ("heights", "lost", "message"),
    [
        (range(0, 16, 2), [4], "missing slice 4,"),
        (range(0, 16, 2), [2], "missing slice 2,"),
        (range(16, 0, -2), [5, 6, 7], "missing slices 5 to 7,"),
        (range(0, 16, 2), [3, 6], "1 more such gaps"),
        (range(0, 16, 2), [2, 4, 6], "missing slice"),
        (UNEVEN, [5], "missing slice 5,"),
        ([0, 2, 4, 8, 10], [], "between slices 3 and 4"),
        ([0, 2, 4, 4, 6], [], "2 images at the position of slice 3"),
        ([0, 0.1, 0.2, 0.3, 77.77], [], "too far apart"),
    ],
)
def test_a_missing_slice_is_named(tmp_path, heights, lost, message):
    save(tmp_path, [dataset for dataset in make_slices(heights) if dataset.InstanceNumber not in lost])
    assert message in refusal(read_volume, tmp_path)


def test_a_change_of_thickness_is_no_missing_slice(tmp_path):
    assert read_volume(save(tmp_path, make_slices([0, 2, 4, 6, 10, 14, 18]))).shape == (10, 40, 34)


@pytest.mark.parametrize("syntax", [None, uid.JPEG2000Lossless])
def test_a_truncated_last_slice_is_refused(tmp_path, capfd, syntax):
    *others, last = make_slices(range(3))
    if syntax:
        last.compress(syntax)
    (file,) = save(tmp_path, [last]).iterdir()
    save(tmp_path, others)
    whole = file.read_bytes()
    pixels = whole.index(b"\xe0\x7f\x10\x00")
    for length in (len(whole) - 20, pixels, *range(pixels - 1, 132, -37)):
        file.write_bytes(whole[:length])
        assert "cut short" in refusal(read_volume, tmp_path)
    assert not capfd.readouterr().err


@given(seeds)
def test_a_damaged_header_gives_a_volume_or_our_error(tmp_path_factory, seed):
    folder, random = save(tmp_path_factory.mktemp("fuzz"), make_slices(range(3))), np.random.default_rng(seed)
    file = min(folder.iterdir())
    whole = np.fromfile(file, np.uint8)
    for _ in range(4):
        content = whole.copy()
        content[random.integers(132, len(whole) - 2 * 40 * 34, 2)] = random.choice(list(b"\0\xff-09e\\"), 2)
        content.tofile(file)
        try:
            assert read_volume(folder).shape[0] >= 2
        except LevelSegError as error:
            assert not any(secret in str(error) for secret in SECRETS)


def test_jpeg_lossless_needs_no_further_package(tmp_path):
    image = sitk.GetImageFromArray(make_slices([0])[0].pixel_array)
    for tag, value in {"0008|0060": "CT", "0020|0037": "1\\0\\0\\0\\1\\0"}.items():
        image.SetMetaData(tag, value)
    sitk.WriteImage(image, tmp_path / "a.dcm", useCompression=True, compressor="JPEG")
    assert pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    np.testing.assert_array_equal(read_volume(tmp_path).array[0], sitk.GetArrayFromImage(image))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux allows such names.")
@pytest.mark.parametrize("name", ["a.dcm", "a.png"])
def test_a_path_that_would_abort_itk_is_refused(tmp_path, name):
    image = sitk.GetImageFromArray(make_slices([0])[0].pixel_array)
    for tag, value in {"0008|0060": "CT", "0020|0037": "1\\0\\0\\0\\1\\0"}.items():
        image.SetMetaData(tag, value)
    sitk.WriteImage(image, tmp_path / name, useCompression=True, compressor="JPEG" * name.endswith("dcm"))
    assert "valid UTF-8" in refusal(read_volume, (tmp_path / name).rename(tmp_path / f"M\udcfcller {name}"))


def test_a_header_that_claims_too_much(tmp_path):
    slices = make_slices()
    for dataset in slices:
        dataset.Rows = dataset.Columns = 65000
    assert "the limit is" in refusal(read_volume, save(tmp_path, slices))


def test_repeated_positions_are_frames(tmp_path):
    slices = make_slices([0, 2, 4] * 2)
    for dataset in slices[3:]:
        dataset.RescaleIntercept = 500
    assert "--frame 0 to 1" in refusal(read_volume, save(tmp_path, slices))
    assert (read_volume(tmp_path, frame=1).array - read_volume(tmp_path, frame=0).array == 500).all()


def test_one_file(tmp_path):
    (file,) = save(tmp_path, make_slices([0], SliceThickness=3)).iterdir()
    np.testing.assert_allclose(read_volume(file).spacing, [3, 0.8, 1.1])
    save(tmp_path, make_slices([3]))
    with pytest.raises(LevelSegError, match="Give the folder"):
        read_volume(file)


def test_several_series_are_listed_for_choosing(tmp_path):
    assert "no DICOM images" in refusal(read_volume, tmp_path)
    save(tmp_path, make_slices(range(3), SeriesNumber=9, SeriesDescription="Doe T2 FLAIR 20240506", EchoTime=90))
    save(tmp_path, make_slices(range(4), 90, SeriesNumber=4))
    assert refusal(read_volume, tmp_path).splitlines()[1:] == [
        "  1: MR, scanner's no. 4, 4 coronal slices of 34 x 40",
        "  2: MR, scanner's no. 9, t2 flair, 3 axial slices of 34 x 40, TE 90 ms",
    ]
    assert "--series" in refusal(read_volume, tmp_path, series=0)
    assert read_volume(tmp_path, series=2).shape == (3, 40, 34)


def test_libraries_say_nothing_about_a_bad_header(tmp_path, caplog, capfd):
    for file in save(tmp_path / "in", make_slices()).iterdir():
        file.write_bytes(
            file.read_bytes().replace(b"1.2.3.20240506", b"Doe.0.20240506").replace(b"ISO_IR 100", b"Jane Doe  ")
        )
    with warnings.catch_warnings(record=True, action="always") as caught, caplog.at_level(logging.DEBUG):
        write_segmentation(tmp_path / "a.dcm", threshold(read_volume(tmp_path / "in")), tmp_path / "in")
    said = caplog.text + "".join(capfd.readouterr()) + str([str(warning.message) for warning in caught])
    assert not any(secret in said for secret in SECRETS)


T1 = {"RepetitionTime": 500, "EchoTime": 10}
T2 = {"RepetitionTime": 4000, "EchoTime": 100}
FLAIR = {"RepetitionTime": 9000, "EchoTime": 120, "InversionTime": 2500}
STUDY = [
    T1 | {"SeriesDescription": "localizer"},
    FLAIR,
    T1 | {"SeriesDescription": "T1 pre", "ContrastBolusAgent": "Gd"},
    T2 | {"ScanningSequence": "EP"},
    T2,
    T1 | {"ContrastBolusAgent": "Gd"},
    T1 | {"ContrastBolusAgent": "Gd", "ImageType": ["DERIVED", "SECONDARY", "MPR"]},
]


def study(folder, headers):
    for number, header in enumerate(headers, 1):
        save(folder / f"{number}_T1", make_slices(SeriesNumber=number, **header))
    return folder


def numbers(case):
    return {name: pydicom.dcmread(series.files[0]).SeriesNumber for name, series in case.scans.items()}


def test_a_study_s_sequences_are_picked_and_shown(tmp_path):
    case = find_case(study(tmp_path, STUDY))
    assert numbers(case) == {"t1": 3, "t1c": 6, "t2": 5, "flair": 2}
    assert case.notes[1].startswith("t1c is series 6: MR") and "Doe" not in repr(case)
    assert read_volume(case.scans["t2"]).shape == (8, 40, 34)
    assert numbers(find_case(tmp_path, {"t1c": 7, "t2": 0})) == {"t1": 3, "t1c": 7, "flair": 2}
    assert "no series t2=8" in refusal(find_case, tmp_path, {"t2": 8})


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ([T1, T1], "2 series that could be t1"),
        ([T1 | {"SeriesDescription": "T2"}], "name and timing disagree"),
        ([T1, T2 | {"StudyInstanceUID": "1.2.9"}], "several studies"),
        ([T1, T2 | {"PatientID": "other"}], "several studies"),
        ([{}, T1 | {"Modality": "CT"}], "no series that is plainly"),
    ],
)
def test_an_unsure_choice_is_refused_until_the_user_makes_it(tmp_path, headers, message):
    assert message in refusal(find_case, study(tmp_path, headers))
    assert list(find_case(tmp_path, {"t1": 1, "t2": 0}).scans) == ["t1"]


def test_a_choice_of_series_may_be_stored_in_the_case(tmp_path):
    (study(tmp_path, STUDY) / "levelseg-series.txt").write_text("t1c=7 t2=0\n", encoding="utf-8")
    assert numbers(find_case(tmp_path)) == {"t1": 3, "t1c": 7, "flair": 2}
    assert numbers(find_case(tmp_path, {"t2": 5, "flair": 0})) == {"t1": 3, "t1c": 7, "t2": 5}
    (tmp_path / "levelseg-series.txt").write_text("7", encoding="utf-8")
    assert "no choice of series" in refusal(find_case, tmp_path)


def test_a_choice_counts_in_the_list_that_the_refusal_showed(tmp_path):
    save(tmp_path / "flair", make_slices(SeriesNumber=1))
    save(tmp_path / "t1", make_slices(SeriesNumber=2) + make_slices(SeriesNumber=3))
    assert "2: MR, scanner's no. 3" in refusal(read_volume, find_case(tmp_path).scans["t1"])
    assert numbers(find_case(tmp_path, {"t1": 2, "flair": 0})) == {"t1": 3}


def test_cases_whose_images_are_dicom_folders(tmp_path):
    folder = save(tmp_path / "T1c", make_slices())
    (tmp_path / "a.mrk.json").touch()
    assert find_case(tmp_path).scans == {"t1c": folder} and find_box_case(tmp_path).image == folder


SEGMENTS = (
    Segment(2, "Œdème\\脳" + "x" * 70, (1.0, 0.0, 0.0), Code("49755003", "Altered"), Code("79654002", "Edema")),
    Segment(5, "core", (0.0, 0.0, 1.0)),
)


def threshold(volume, levels=(3050, 3200)):
    return Segmentation(volume.with_array(np.uint8([0, 2, 5])[np.digitize(volume.array, levels)]), SEGMENTS)


def seg_by_slice(path, slices):
    """Read a DICOM SEG with pydicom alone: each source slice's segment numbers."""
    seg = pydicom.dcmread(path)
    found = np.zeros((len(slices), seg.Rows, seg.Columns), int)
    positions = np.array([dataset.ImagePositionPatient for dataset in slices], float)
    for groups, mask in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        position = np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float)
        (index,) = np.flatnonzero(np.abs(positions - position).max(axis=1) < 1e-4)
        source = groups.DerivationImageSequence[0].SourceImageSequence[0]
        if "ReferencedFrameNumber" in source:
            assert source.ReferencedFrameNumber == index + 1
        else:
            assert source.ReferencedSOPInstanceUID == (
                slices[index].SOPInstanceUID or slices[index].file_meta.MediaStorageSOPInstanceUID
            )
        found[index] += mask * groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return found


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize(("heights", "tilt"), [(range(14, -2, -2), 0), (range(0, 16, 2), 20), (UNEVEN, -18.5)])
def test_dicom_seg_marks_the_same_pixels_on_the_same_slices(tmp_path, heights, tilt, one_file):
    slices = make_slices(heights, tilt, seed=2)
    volume = read_volume(save(tmp_path, enhanced(slices) if one_file else slices))
    levels = np.quantile([dataset.pixel_array for dataset in slices], [0.3, 0.7])
    write_segmentation(tmp_path / "seg.dcm", threshold(volume, levels), tmp_path)
    truth = brightness(np.array([pixel_positions(dataset) for dataset in slices]))[:, 3:-3]
    # On a resampled grid, the nearest voxel is up to half a voxel away.
    clear = np.abs(truth[..., None] - levels).min(axis=-1) > (20 if tilt else 0.5)
    found = seg_by_slice(tmp_path / "seg.dcm", slices)[:, 3:-3]
    assert clear.mean() > 0.7 and (found == np.digitize(truth, levels))[clear].all()
    assert_same(read_volume(tmp_path), volume, 0)


def test_dicom_seg_keeps_identity_names_and_terminology(tmp_path):
    result = threshold(read_volume(save(tmp_path / "in", make_slices())))
    write_segmentation(tmp_path / "a.dcm", result, tmp_path / "in", automatic=True)
    seg = pydicom.dcmread(tmp_path / "a.dcm")
    assert (seg.PatientName, seg.StudyInstanceUID) == ("Doe^Jane^Zoë", "1.2.3.20240506")
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"
    found = read_segmentation(tmp_path / "a.dcm", result.labels.grid)
    np.testing.assert_array_equal(np.uint8([0, 2, 5])[found.labels.array], result.labels.array)
    first = found.segments[0]
    assert (first.name, first.colour, first.kind) == ("Œdème 脳" + "x" * 53, (1, 0, 0), SEGMENTS[0].kind)


@pytest.mark.parametrize("segments", [SEGMENTS, ()])
def test_an_empty_dicom_seg(tmp_path, segments):
    volume = read_volume(save(tmp_path, make_slices()))
    write_segmentation(tmp_path / "a.dcm", Segmentation(volume.with_array(volume.array < 0), segments), tmp_path)
    assert not pydicom.dcmread(tmp_path / "a.dcm").pixel_array.any()


def test_dicom_seg_of_a_series_whose_identifiers_were_blanked(tmp_path):
    slices = make_slices(StudyInstanceUID="", SeriesInstanceUID="", FrameOfReferenceUID="")
    result = threshold(read_volume(save(tmp_path, slices)))
    write_segmentation(tmp_path / "a.dcm", result, tmp_path)
    np.testing.assert_array_equal(np.uint8([0, 2, 5])[seg_by_slice(tmp_path / "a.dcm", slices)], result.labels.array)
    assert pydicom.dcmread(tmp_path / "a.dcm").StudyInstanceUID.is_valid


def test_dicom_seg_needs_its_source(tmp_path):
    result = threshold(read_volume(save(tmp_path / "in", make_slices())))
    write_volume(tmp_path / "a.nii", result.labels)
    assert "read from DICOM" in refusal(check_source, tmp_path / "a.dcm", tmp_path / "a.nii")
    other = save(tmp_path / "other", make_slices([90, 92]))
    assert "on no slice" in refusal(write_segmentation, tmp_path / "a.dcm", result, other)


@pytest.mark.parametrize("name", ["ct_gantry_tilt_uneven", "ct_jpeg2000", "mr_sagittal_decubitus"])
def test_real_series_against_their_own_headers(scans, tmp_path, name):
    folder = scans / "dicom" / name
    volume, slices = read_volume(folder), [pydicom.dcmread(file) for file in sorted(folder.iterdir())]
    result = threshold(volume, (-300, 300))
    write_segmentation(tmp_path / "a.dcm", result, folder)
    for dataset, marked in list(zip(slices, seg_by_slice(tmp_path / "a.dcm", slices), strict=True))[::3]:
        own = pydicom.pixels.apply_rescale(dataset.pixel_array, dataset)
        if "tilt" in name:
            assert np.corrcoef(at_pixels(volume, dataset).ravel(), own.ravel())[0, 1] > 0.995
        else:
            np.testing.assert_array_equal(at_pixels(volume, dataset, order=0), own)
        np.testing.assert_array_equal(np.uint8([0, 2, 5])[marked], at_pixels(result.labels, dataset, order=0))
