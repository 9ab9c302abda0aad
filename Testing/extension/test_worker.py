import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from levelseg import Cancelled, LevelSegError, Segment
from levelseg.worker.channel import Channel
from levelseg.worker.protocol import Region, Request
from LevelSegLib.client import Worker
from Testing.standins.application import CHECKOUT

HOST = """
import sys, time
from LevelSegLib.process import Process
process = Process(sys.executable, [])
while not process.id:
    process.receive(0.1)
(process.scratch / "voxels").write_text("patient data")
print(process.id, process.scratch, flush=True)
time.sleep(600)
"""


@pytest.fixture
def fresh():
    worker = Worker(sys.executable)
    yield worker
    worker.close()


def refused(worker):
    """A job that is answered at once."""
    job = worker.submit(Request("no_such_task"), lambda value: value)
    with pytest.raises(LevelSegError, match="failed unexpectedly"):
        job.wait()


def test_a_channel_carries_large_strided_and_empty_arrays_in_order():
    messages = [np.arange(3_000_000).reshape(100, -1), np.eye(4)[::-1, ::2], np.zeros((0, 3)), {"text": "ü"}]
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as near,
        server.accept()[0] as far,
    ):
        sender, receiver = Channel(near), Channel(far)

        def send():
            for message in messages:
                sender.post(message)
            while sender.outbox:
                sender.write()

        threading.Thread(target=send).start()
        while len(receiver.inbox) < len(messages):
            receiver.read()
    np.testing.assert_equal(list(receiver.inbox), messages)


def test_a_region_knows_its_voxels_whatever_the_extent_around_them():
    labels, segment = np.random.default_rng(0).integers(0, 3, (5, 6, 7)), Segment(2, "two", (0, 0, 0))
    tight, padded = (
        Region.of(segment, labels, np.eye(4)),
        Region.of(segment, np.pad(labels, 3), np.eye(4), (-3, -3, -3)),
    )
    assert np.array_equal(padded.mask().array, labels == 2) and np.array_equal(padded.mask().affine, np.eye(4))
    assert padded.volume_ml == pytest.approx(np.count_nonzero(labels == 2) / 1000)
    labels[2, 2, 2] = 2 * (labels[2, 2, 2] != 2)
    assert tight.digest == padded.digest != Region.of(segment, labels, np.eye(4)).digest


def test_neither_the_worker_nor_its_files_outlive_a_killed_host():
    with subprocess.Popen(
        [sys.executable, "-c", HOST], stdout=subprocess.PIPE, text=True, cwd=CHECKOUT, encoding="utf-8"
    ) as host:
        number, scratch = host.stdout.readline().strip().split(" ", 1)
        process = psutil.Process(int(number))
        assert (CHECKOUT / scratch / "voxels").exists()
        host.kill()
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 60
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, "The worker lives on."
            time.sleep(0.02)
    assert not (CHECKOUT / scratch).exists()


def test_a_worker_that_ignores_cancel_is_ended_and_the_queue_goes_on(fresh):
    refused(fresh)
    stuck = psutil.Process(fresh.process.id)
    stuck.suspend()
    job = fresh.submit(Request("box_demo"), lambda value: value)
    job.cancel()
    assert job.done and isinstance(job.error, Cancelled)
    refused(fresh)
    assert not stuck.is_running()


def test_a_caller_without_the_secret_is_not_taken_for_the_worker(fresh):
    job = fresh.submit(Request("no_such_task"), lambda value: value)
    with socket.create_connection(fresh.process._listener.getsockname()) as stranger:
        stranger.sendall(b"0" * 64)
        with pytest.raises(LevelSegError, match="failed unexpectedly"):
            job.wait()
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.recv(1)


def test_a_python_that_is_missing_gives_a_clear_error(tmp_path):
    with pytest.raises(LevelSegError, match="cannot start"):
        Worker(str(tmp_path / "python")).submit(Request("box_demo"), print)


def test_opening_a_module_warms_the_worker_and_real_work_comes_first(open_panel, fresh):
    panel = open_panel("TumorVariational", fresh)
    assert fresh.busy and fresh.process.alive and not panel.ui.progressBar.visible
    refused(fresh)
    assert not fresh.busy


@pytest.mark.parametrize("kind", ["boxes", "tumor"])
def test_warming_runs_to_its_end(worker, kind):
    assert worker.submit(Request("warm", {"kind": kind}), lambda value: "warm").wait() == "warm"
