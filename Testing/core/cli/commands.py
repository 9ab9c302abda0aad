"""Run the real command, and make small inputs for it."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import numpy as np
import pytest

from levelseg import Box, Volume, write_boxes, write_volume
from levelseg.cli import main

PROGRAM = [sys.executable, "-m", "levelseg"]
AFFINE = np.array([[0, 0, -1.0, 20], [0, -1.0, 0, 20], [2.0, 0, 0, -20], [0, 0, 0, 1]])
BALL_ML = 4 / 3 * np.pi


@dataclass
class Ran:
    status: int
    out: str
    err: str


def levelseg(*words):
    """The command, in this process. Any exception but the exit fails the test, as a traceback would."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err, pytest.raises(SystemExit) as end:
        main([str(word) for word in words])
    return Ran(end.value.code, out.getvalue(), err.getvalue())


def succeed(*words):
    ran = levelseg(*words)
    assert ran.status == 0, ran.err
    return ran


def ball(radius=10):
    """A noisy image of a bright ball about the origin, and the ball."""
    blank = Volume(np.zeros((21, 41, 41), np.uint8), AFFINE)
    inside = np.linalg.norm(blank.grid.to_world(np.moveaxis(np.indices(blank.shape), 0, -1)), axis=-1) <= radius
    noise = np.random.default_rng(0).normal(100, 5, blank.shape)
    return blank.with_array((noise + 100 * inside).astype(np.int16)), blank.with_array(inside.astype(np.uint8))


def ball_boxes(name="ball"):
    around = [Box("Background_1", sign * 16 * axis, np.full(3, 5)) for axis in np.eye(3) for sign in (1, -1)]
    return [Box(name, np.zeros(3), np.full(3, 8)), *around]


def write_case(folder, name="ball", radius=10):
    folder.mkdir(parents=True, exist_ok=True)
    image, truth = ball(radius)
    write_volume(folder / "image.nii.gz", image)
    write_volume(folder / "reference.nii.gz", truth)
    write_boxes(folder / "boxes.mrk.json", ball_boxes(name))
    return folder


def boxes_words(case):
    return ["boxes", case / "image.nii.gz", "--boxes", case / "boxes.mrk.json"]


def contents(folder):
    """Everything under a folder, hidden or not."""
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def demo_folder(tmp_path_factory):
    """The demo, run once for all tests, which must not change it."""
    folder = tmp_path_factory.getbasetemp() / "demo"
    if not (folder / "synthetic_tumor.png").exists():
        succeed("demo", "-o", folder)
    return folder
