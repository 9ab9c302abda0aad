"""Scoring a small and a large result, beside SimpleITK and MedPy."""

from collections.abc import Iterator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import job_rows
from benchmarks.speed.peers import medpy_scores, simpleitk_scores
from benchmarks.speed.tables import Row

_PEERS = {"SimpleITK": simpleitk_scores, "MedPy": medpy_scores}


def rows(bench: Bench) -> Iterator[Row]:
    for case in ("boxes/brats_0003", inputs.LIVER):
        job = inputs.compare_job(bench, case)
        peers = {name: bench.measure(job.title, peer, job) for name, peer in _PEERS.items()}
        yield from job_rows(bench, job, peers=peers)
