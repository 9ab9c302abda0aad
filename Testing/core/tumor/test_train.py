import json
import os
import shutil
import tempfile

import numpy as np
import pytest

from levelseg import Cancelled, LevelSegError, TrainSettings, TumorSettings, segment_tumor, train, write_volume
from levelseg.io.models import read_model, write_model
from levelseg.tumor.model import shipped_model
from Testing.core.tumor.heads import dice
from Testing.core.tumor.phantom import patient

PAPER = TrainSettings(preset="paper")


def write_case(folder, person, relabel=(0, 1, 2, 4)):
    scans, labels = patient(person)
    folder.mkdir()
    seg = labels.with_array(np.array(relabel, np.uint8)[labels.array])
    for name, volume in {"t1ce": scans["t1c"], "flair": scans["flair"], "seg": seg}.items():
        write_volume(folder / f"{folder.name}_{name}.nii", volume)
    return folder


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return [write_case(tmp_path_factory.mktemp("cases") / f"Müller_{person}", person) for person in (1, 2)]


@pytest.fixture
def private_temp(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "temp"


def test_a_model_trained_on_brats_folders_segments_another_patient(cases, tmp_path, private_temp):
    summary = train(cases, tmp_path / "own.model", TrainSettings(copies=2))
    assert (summary["cases"], summary["sequences"], summary["scores"]) == (2, ["t1c", "flair"], [])
    assert not list(private_temp.iterdir())
    assert "ller" not in json.dumps(read_model(tmp_path / "own.model", "tumour")[0])

    scans, truth = patient()
    result = segment_tumor({name: scans[name] for name in ("t1c", "t2", "flair")}, model=tmp_path / "own.model")
    assert dice(result.labels.array > 0, truth.array > 0) > 0.8
    assert dice(result.labels.array == 3, truth.array == 3) > 0.7
    assert "trained without t2" in result.notes[0]
    assert "adult gliomas" not in " ".join(result.notes)
    with pytest.raises(LevelSegError, match="knows only t1c, flair"):
        segment_tumor({"t2": scans["t2"]}, model=tmp_path / "own.model")
    with pytest.raises(LevelSegError, match="not trained with the paper preset"):
        segment_tumor(scans, settings=TumorSettings(preset="paper"), model=tmp_path / "own.model")


def test_plain_masks_give_a_model_that_does_not_divide(tmp_path):
    case = write_case(tmp_path / "mask", 1, (0, 255, 255, 255))
    assert not train([case], tmp_path / "own.model", TrainSettings(copies=1), sequences=["t1c"])["parts"]
    result = segment_tumor({"t1c": patient(1)[0]["t1c"]}, model=tmp_path / "own.model")
    assert [segment.name for segment in result.segments] == ["Whole tumour"]


def test_leave_one_out_scores_each_case_and_the_cache_is_private_and_follows_changes(cases, tmp_path):
    settings = TrainSettings(preset="paper", leave_one_out=True)
    copies = [shutil.copytree(case, tmp_path / case.name) for case in cases]

    def run():
        messages = set()
        summary = train(copies, tmp_path / "m", settings, lambda s: messages.add(s.message), ["flair"], tmp_path)
        return json.loads(json.dumps(summary)), sorted(text for text in messages if text.startswith("Preparing"))

    summary, prepared = run()
    assert [(row["case"], row["fold"]) for row in summary["scores"]] == [("Müller_1", 1), ("Müller_2", 2)]
    assert summary["mean"]["whole"] > 0.7
    assert len(prepared) == 2
    assert os.name == "nt" or (tmp_path / "levelseg-cases").stat().st_mode & 0o077 == 0
    os.utime(next(copies[1].glob("*seg*")), (0, 0))
    assert run() == (summary, ["Preparing case 2 of 2"])
    assert segment_tumor({"flair": patient()[0]["flair"]}, model=tmp_path / "m").settings["preset"] == "paper"


def test_cancelling_leaves_the_earlier_model_and_no_patient_data(cases, tmp_path, private_temp):
    def cancel(step):
        if "case 2" in step.message:
            raise Cancelled

    (tmp_path / "own.model").write_text("earlier", encoding="utf-8")
    with pytest.raises(Cancelled):
        train(cases, tmp_path / "own.model", PAPER, cancel, ["flair"])
    assert (tmp_path / "own.model").read_text(encoding="utf-8") == "earlier"
    assert not list(private_temp.iterdir())


def test_bad_requests_are_refused(cases, tmp_path):
    unlabelled = shutil.copytree(cases[0], tmp_path / "unlabelled", ignore=shutil.ignore_patterns("*seg*"))
    requests = {
        "not 0": {"cases": []},
        "given twice": {"cases": [cases[0], cases[0]]},
        "in 3 fold": {"settings": TrainSettings(folds=3)},
        "Choose one": {"settings": TrainSettings(folds=2, leave_one_out=True)},
        "belongs to the paper preset": {"settings": TrainSettings(features="raw")},
        "has no t2": {"sequences": ["t2"]},
        "no sequence 'pd'": {"sequences": ["pd"]},
        "has no labels": {"cases": [unlabelled]},
        "replace an input": {"output": next(cases[0].iterdir())},
        "Case .*odd.* the value 7": {"cases": [write_case(tmp_path / "odd", 1, (0, 1, 2, 7))]},
        "No case has a labelled": {"cases": [write_case(tmp_path / "none", 1, (0,) * 4)], "sequences": ["flair"]},
    }
    for message, request in requests.items():
        with pytest.raises(LevelSegError, match=message):
            train(**{"cases": cases, "output": tmp_path / "own.model"} | request)
    assert not (tmp_path / "own.model").exists()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_model_with_missing_or_misshapen_arrays_is_refused(preset, tmp_path):
    meta, arrays = read_model(shipped_model(preset), "tumour")
    faults = [(meta | {"layout": 99}, arrays, "newer"), (meta | {"sequences": ["pd"]}, arrays, "damaged")]
    for key in (min(arrays), max(arrays)):
        faults.append((meta, arrays | {key: np.ones((3, 16), np.float32)}, "damaged"))
        faults.append((meta, {name: array for name, array in arrays.items() if name != key}, "damaged"))
    for changed_meta, changed_arrays, message in faults:
        write_model(tmp_path / "bad.model", "tumour", changed_meta, changed_arrays)
        with pytest.raises(LevelSegError, match=message):
            segment_tumor(patient()[0], model=tmp_path / "bad.model")
