"""A real Dask cluster, with worker processes, on the loopback interface."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import dask
from distributed import Client, LocalCluster

from levelseg import BoxSettings
from levelseg.batch.case import Method
from levelseg.batch.cohort import run_batch
from Testing.core.batch.cohorts import block, caught, summary
from Testing.core.cli.commands import contents, levelseg, write_case


def test_a_killed_worker_loses_no_case(tmp_path):
    cases, out = [write_case(tmp_path / "caught"), tmp_path / "missing"], tmp_path / "out"
    block(cases[0])
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        (worker,) = client.run(os.getpid).values()
        batch = pool.submit(run_batch, cases, out, Method(BoxSettings()), scheduler=cluster.scheduler_address)
        with caught(cases[0]):
            os.kill(worker, signal.SIGKILL)
            batch.result(timeout=300)
        assert worker not in client.run(os.getpid).values()
        rows = summary(out)
        assert float(rows["caught"]["dice ball"]) > 0.9
        assert "missing" in rows["missing"]["error"]
        ran = levelseg("batch", "boxes", cases[0], "-o", out, "--scheduler", cluster.scheduler_address)
    assert (ran.status, ran.out.splitlines()[0]) == (0, "caught: already done")


def test_a_scheduler_that_does_not_answer_is_named(tmp_path):
    case = write_case(tmp_path / "case")
    before = contents(tmp_path)
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        ran = levelseg("batch", "boxes", case, "-o", tmp_path / "out", "--scheduler", address)
    assert ran.status == 1
    assert f"No Dask scheduler answers at '{address}'" in ran.err
    assert contents(tmp_path) == before
