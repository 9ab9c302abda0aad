import subprocess
import sys

import pytest

from levelseg.errors import LevelSegError
from levelseg.io.cases import bids_cases, find_box_case, find_case
from levelseg.io.names import sequence_of

NAMES = {
    "t1": "T1|BraTS-GLI-00000-000-t1n|sub-01_ses-post_T1w|t1_mprage_sag|AX T1 PRE|T1 FLAIR|postop_t1|patient_c_t1"
    "|sub_01_t1|post_op_t1|T1 w/o contrast|sT1W_3D_TFE|t1_post_op",
    "t1c": "t1c|Brats18_2013_2_1_t1ce|T1Gd|sub-01_ce-gadolinium_T1w|AX T1 POST|T1+C|3D T1 +c|t1_tse_tra_KM|cT1"
    "|post_T1|preop_t1_gd|Ax FSPGR BRAVO +C|T1post|pre_op_t1_post|pre_t1c|no_12_t1ce",
    "t2": "t2|BraTS-GLI-00000-000-t2w|sub-t1_T2w|t2_tse_tra|Ax T2 FSE",
    "flair": "FLAIR|BraTS-GLI-00000-000-t2f|AX T2 FLAIR|t2_tirm_tra_dark-fluid|T2FLAIR|3D_FLAIR",
    None: "seg|t1_brainmask|sub-01_T2starw|T2* GRE|sub-01_T1map|t1_t2_ratio|ct|t10|t1_post_SUB|localizer_t1",
}


def filled(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def names_of(case):
    return [path.name for path in (*case.scans.values(), case.seg) if path]


@pytest.mark.parametrize("sequence", NAMES)
def test_sequences_from_names(sequence):
    names = NAMES[sequence].split("|")
    assert {name: sequence_of(name) for name in names} == dict.fromkeys(names, sequence)


@pytest.mark.parametrize(
    ("case", "pattern", "words"),
    [
        ("a", "{1}.NII.GZ", "T1 T1C T2 FLAIR SEG"),
        ("Brats18_CBICA_ADC_1", "{}_{}.nii.gz", "t1 t1ce t2 flair seg"),
        ("BraTS-GLI-00001-000", "{}-{}.nii", "t1n t1c t2w t2f seg"),
        ("sub-01", "anat/{}_{}.nii.gz", "T1w ce-gd_T1w T2w FLAIR dseg"),
        ("sub-01", "ses-1/anat/{}_ses-1_{}.nrrd", "T1w ce-gd_T1w T2w FLAIR dseg"),
    ],
)
def test_layouts(tmp_path, case, pattern, words):
    names = [pattern.format(case, word) for word in words.split()]
    found = find_case(filled(tmp_path / case, *names, "._t1.nii.gz", "t1.json", "t1_mask.nii.gz", "t1.seg.nrrd"))
    assert list(found.scans) == ["t1", "t1c", "t2", "flair"]
    assert names_of(found) == [name.split("/")[-1] for name in names]


def test_the_plain_name_wins_and_other_doubts_are_refused(tmp_path):
    assert names_of(find_case(filled(tmp_path, "t1.nii", "t1_brain.nii"))) == ["t1.nii"]
    with pytest.raises(LevelSegError, match=r"several candidates for t1: 't1\.nii', 't1\.nii\.gz'"):
        find_case(filled(tmp_path, "t1.nii.gz"))


def test_no_case(tmp_path):
    with pytest.raises(LevelSegError, match="no t1, t1c, t2 or flair"):
        find_case(filled(tmp_path, "notes.txt"))
    with pytest.raises(LevelSegError, match="No such file"):
        find_case(tmp_path / "gone")


def test_bids_sessions_stay_apart(tmp_path):
    filled(
        tmp_path, "sub-1/anat/a", "sub-2/ses-a/anat/a", "sub-2/ses-b/anat/a", "sub-3/dwi/a", "derivatives/sub-1/anat/a"
    )
    assert bids_cases(tmp_path) == [tmp_path / name for name in ("sub-1", "sub-2/ses-a", "sub-2/ses-b")]
    with pytest.raises(LevelSegError, match="2 BIDS cases"):
        find_case(tmp_path / "sub-2")


def test_a_box_case(tmp_path):
    with pytest.raises(LevelSegError, match=r"no \.mrk\.json"):
        find_box_case(tmp_path)
    with pytest.raises(LevelSegError, match="no image"):
        find_box_case(filled(tmp_path, "b.MRK.JSON", "a.mrk.json", "labels.nrrd", "result.seg.nrrd"))
    case = find_box_case(filled(tmp_path, "ct.mha"))
    found = [path.name for path in (case.image, *case.boxes, case.reference)]
    assert found == ["ct.mha", "a.mrk.json", "b.MRK.JSON", "labels.nrrd"]
    with pytest.raises(LevelSegError, match="several candidates for image"):
        find_box_case(filled(tmp_path, "pet.nii"))
    assert find_box_case(filled(tmp_path, "Image.nii")).image.name == "Image.nii"


def test_the_modules_load_no_heavy_library():
    script = "import sys; from levelseg.io import cases, markups, segmentations, terminology; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True, encoding="utf-8").split())
    assert not loaded & {"numba", "SimpleITK", "pydicom", "nibabel", "nrrd", "isal", "scipy"}
