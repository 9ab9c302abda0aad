"""What holds for the command as a process."""

import errno
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import pytest

from levelseg import BoxSettings, FiberSettings, TrainSettings, TumorSettings, __version__
from levelseg.cli.console import Display
from Testing.core.cli.commands import PROGRAM, boxes_words, contents, levelseg, succeed


def test_help_needs_no_numerical_library():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True, encoding="utf-8"
    )
    assert ran.returncode == 0
    assert all(f"  {name} " in ran.stdout for name in ("demo", "boxes", "fibers", "tumor", "train", "batch"))
    assert "typer" in ran.stderr
    assert "numpy" not in ran.stderr


def test_version():
    assert succeed("--version").out == f"levelseg {__version__}\n"


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("boxes", BoxSettings),
        ("batch boxes", BoxSettings),
        ("tumor", TumorSettings),
        ("batch tumor", TumorSettings),
        ("train", TrainSettings),
        ("fibers", FiberSettings),
    ],
)
def test_every_setting_is_an_option(command, kind):
    text = succeed(*command.split(), "--help").out
    assert all(f"--{field.name.replace('_', '-')} " in text for field in fields(kind))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", [0, 1])
@pytest.mark.parametrize("swallowed", [False, True])
def test_a_signal_leaves_earlier_outputs_as_they_were(case, monkeypatch, number, moment, swallowed):
    show, sent = Display.progress, []

    def interrupt(display, step):
        if step.fraction >= moment and not sent:
            sent.append(number)
            try:
                signal.raise_signal(number)
            except KeyboardInterrupt:
                if not swallowed:
                    raise
        show(display, step)

    monkeypatch.setattr(Display, "progress", interrupt)
    (case / "out.nii").write_text("earlier", encoding="utf-8")
    before = contents(case)
    ran = levelseg(*boxes_words(case), "-o", case / "out.nii", "--report", case / "r.json")
    assert (ran.status, ran.err.splitlines()[-1]) == (130, "Stopped. Nothing unfinished was written.")
    assert contents(case) == before


def test_a_full_disk_at_the_last_output_keeps_all_earlier_ones(case, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (case / "out.nii").write_text("earlier", encoding="utf-8")
    before = contents(case)
    monkeypatch.setattr(Path, "write_text", full)
    ran = levelseg(*boxes_words(case), "-o", case / "out.nii", "--report", case / "r.json")
    assert ran.status == 1
    assert "r.json': No space left" in ran.err
    assert contents(case) == before


def test_compiling_is_announced_once(case, tmp_path):
    words = [*PROGRAM, "compare", *[case / "reference.nii.gz"] * 2]
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    errors = [
        subprocess.run(words, env=fresh, capture_output=True, text=True, check=True, encoding="utf-8").stderr
        for _ in range(2)
    ]
    assert [text.count("Compiling") for text in errors] == [1, 0]


def test_a_terminal_shows_a_bar(case):
    ours, theirs = pty.openpty()
    words = [*PROGRAM, *boxes_words(case), "-o", case / "out.nii"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                shown += part
        assert b"ball (label 1)" in process.stdout.read()
    assert b"100%" in shown
    assert b"\x1b[" in shown


WATCH_SOCKETS = """
import os, sys
def refuse(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        with open(os.environ["SOCKET_LOG"], "a") as log:
            print(event, file=log)
        raise OSError("No network in this test.")
sys.addaudithook(refuse)
"""


def test_nothing_opens_a_network_connection(demo, tmp_path):
    """A batch of the demo's tumour goes through every layer, in two processes."""
    (tmp_path / "sitecustomize.py").write_text(WATCH_SOCKETS, encoding="utf-8")
    log = tmp_path / "sockets.log"
    watched = os.environ | {"PYTHONPATH": str(tmp_path), "SOCKET_LOG": str(log)}
    subprocess.run([*PROGRAM, "batch", "tumor", demo / "synthetic", "-o", tmp_path / "out"], env=watched, check=True)
    assert not log.exists()
    subprocess.run([sys.executable, "-c", "import socket; socket.socket()"], env=watched, capture_output=True)
    assert log.read_text(encoding="utf-8") == "socket.__new__\n"
