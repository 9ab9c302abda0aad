import json
import os
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from levelseg import BoxSettings, TumorSettings, write_boxes, write_volume
from levelseg.batch.case import Method, Task
from levelseg.batch.case import process as process_case
from levelseg.batch.local import cases_at_once
from Testing.core.batch.cohorts import block, caught, summary
from Testing.core.cli.commands import BALL_ML, PROGRAM, ball, ball_boxes, contents, levelseg, succeed, write_case
from Testing.core.io.scanner import make_slices, save

GIB = 2**30


def start(*words, **environment):
    words = [*PROGRAM, "batch", "boxes", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(words, **pipes, env=os.environ | environment)


def reader_of(process, case):
    """The child that has the case's pipe open, or is just opening it."""
    children = psutil.Process(process.pid).children()
    folders = {child: f"/proc/{child.pid}/fd" for child in children}
    while len(children) > 1:
        for child, folder in folders.items():
            if any(str(case) in os.path.realpath(f"{folder}/{name}") for name in os.listdir(folder)):
                return child
    return children[0]


def make_largest(case):
    (case / "notes.txt").write_bytes(bytes(10_000))


def test_a_cohort_with_twins_and_a_failure_is_resumed(tmp_path):
    cases = [write_case(tmp_path / "north/p1"), write_case(tmp_path / "south/P1", radius=8)]
    cases.append(write_case(tmp_path / "north/=1+1"))
    (cases[2] / "image.nii.gz").write_bytes(b"broken")
    (tmp_path / "north/readme.txt").touch()
    out = tmp_path / "north/results"
    ran = levelseg("batch", "boxes", *cases, cases[0], tmp_path / "north/readme.txt", "-o", out)
    rows = summary(out)
    assert ran.status == 1
    assert [(name, row["status"]) for name, row in rows.items()] == [
        ("north_p1", "done"),
        ("south_P1", "done"),
        ("'=1+1", "failed"),
    ]
    assert "image.nii.gz" in rows["'=1+1"]["error"]
    assert float(rows["north_p1"]["volume_ml ball"]) == pytest.approx(BALL_ML, rel=0.15)
    assert float(rows["south_P1"]["volume_ml ball"]) == pytest.approx(BALL_ML * 0.8**3, rel=0.15)
    assert float(rows["south_P1"]["dice ball"]) > 0.9
    assert (out / rows["south_P1"]["result"]).is_file()
    assert not (out / "cases/=1+1").exists()

    kept = contents(out / "cases/north_p1")
    (cases[0] / "image.nii.gz").touch()
    write_boxes(cases[1] / "boxes.mrk.json", ball_boxes("pea"))
    write_case(cases[2])
    ran = succeed("batch", "boxes", *cases, out, "-o", out, "--jobs", 1)
    assert sorted(ran.out.splitlines()[:3]) == ["=1+1: done", "north_p1: already done", "south_P1: done"]
    assert contents(out / "cases/north_p1") == kept
    assert summary(out)["south_P1"]["volume_ml pea"]

    ran = succeed("batch", "boxes", cases[0], "-o", out, "--passes", 1)
    assert ran.out.startswith("north_p1: done")


def test_an_edited_result_outlives_every_rerun(tmp_path):
    case, out = write_case(tmp_path / "p"), tmp_path / "out"
    task = Task("p", case, out / "p", Method(BoxSettings()))
    out.mkdir()
    process_case(task)
    write_volume(result := out / "p/segmentation.nii.gz", ball(3)[1])
    edited = result.read_bytes()
    again = process_case(task)
    assert again.skipped and "edited later" in again.record["doubts"][-1]
    assert result.read_bytes() == edited

    redone = process_case(replace(task, method=Method(BoxSettings(passes=1))))
    (kept,) = (out / "p").glob("segmentation.edited-*.nii.gz")
    assert kept.read_bytes() == edited != result.read_bytes()
    assert kept.name in redone.record["doubts"][-1]
    process_case(task)
    assert len(list((out / "p").glob("segmentation*"))) == 2


def test_a_dicom_folder_that_was_renamed_is_a_change(tmp_path, monkeypatch):
    def write_outputs(job, outputs, truth):
        for path in (outputs.labels, *outputs.reports):
            path.write_text(json.dumps({"sequences": list(job.scans.case.scans)}), encoding="utf-8")

    monkeypatch.setattr("levelseg.batch.case.run", write_outputs)
    scan = save(tmp_path / "p/t1", make_slices())
    task = Task("p", tmp_path / "p", tmp_path / "out", Method(TumorSettings()))
    assert [process_case(task).skipped for _ in range(2)] == [False, True]
    scan.rename(tmp_path / "p/t1c")
    assert not process_case(task).skipped


def test_a_case_that_kills_its_process_costs_only_itself(tmp_path):
    deadly, other = write_case(tmp_path / "deadly"), write_case(tmp_path / "other")
    make_largest(deadly)
    block(deadly)
    with start(deadly, other, "-o", tmp_path / "out") as process, caught(deadly):
        reader_of(process, deadly).kill()
        assert process.wait() == 1
    rows = summary(tmp_path / "out")
    assert "process died (Killed)" in rows["deadly"]["error"]
    assert rows["other"]["status"] == "done"


def test_a_case_killed_in_company_gets_a_turn_alone(tmp_path):
    cases = [write_case(tmp_path / name) for name in "abc"]
    make_largest(cases[0])
    block(cases[1])
    with start(*cases, "-o", tmp_path / "out", NUMBA_NUM_THREADS="2") as process, caught(cases[1]):
        reader_of(process, cases[1]).kill()
        assert process.wait() == 0
    assert [row["status"] for row in summary(tmp_path / "out").values()] == ["done"] * 3


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_batch_leaves_no_process_and_goes_on_later(tmp_path, number):
    first, second, out = write_case(tmp_path / "first"), write_case(tmp_path / "second"), tmp_path / "out"
    make_largest(first)
    block(second)
    with start(first, second, "-o", out) as process:
        with caught(second):
            child = reader_of(process, second)
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            psutil.wait_procs([child], 0.1)
    assert {path.name for path in out.rglob("*") if path.is_dir()} == {"cases", "first"}
    assert succeed("batch", "boxes", first, second, "-o", out).out.startswith("first: already done\nsecond: done")


def test_bids_subjects_and_sessions_are_cases(tmp_path):
    for scan in ("sub-1/anat/sub-1", "sub-2/ses-a/anat/sub-2_ses-a", "sub-3/ses-a/anat/sub-3_ses-a"):
        (tmp_path / scan).parent.mkdir(parents=True)
        (tmp_path / f"{scan}_FLAIR.nii.gz").write_bytes(b"broken")
    assert levelseg("batch", "tumor", tmp_path, "-o", tmp_path / "derivatives/levelseg").status == 1
    rows = summary(tmp_path / "derivatives/levelseg")
    assert list(rows) == ["sub-1", "sub-2_ses-a", "sub-3_ses-a"]
    assert all(f"{name}_FLAIR.nii.gz" in row["error"] for name, row in rows.items())


@pytest.mark.parametrize(
    ("files", "words", "cause"),
    [
        ({"batch.json": json.dumps({"format": 2})}, "case -o out", "newer LevelSeg"),
        ({"batch.json": json.dumps({"format": 1, "job": "tumor"})}, "case -o out", "another job"),
        ({"batch.json": "{"}, "case -o out", "batch.json"),
        ({"summary.csv": "a user's own"}, "case -o out", "would replace"),
        ({}, "case -o case/out", "would mix"),
        ({}, "none -o new", "None of the cases"),
        ({}, "case -o new --format txt", "format"),
        ({}, "case -o new --format ../x.nii", "format"),
        ({}, "case -o new --model none", "none"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, monkeypatch, files, words, cause):
    monkeypatch.chdir(tmp_path)
    write_case(tmp_path / "case")
    (tmp_path / "out").mkdir()
    for name, text in files.items():
        (tmp_path / "out" / name).write_text(text, encoding="utf-8")
    before = contents(tmp_path)
    ran = levelseg("batch", "boxes", *words.split())
    assert ran.status == 1
    assert cause in ran.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("cores", "memory", "peak", "expected"), [(8, 64, 0, 1), (8, 64, 1, 8), (8, 4, 1, 3), (8, 1, 2, 1)]
)
def test_cores_are_used_within_the_memory(cores, memory, peak, expected):
    assert cases_at_once(cores, memory * GIB, peak * GIB) == expected
