"""Tumours from prepared and from raw scans, beside MONAI's network, and preprocessing alone."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import COMMAND, PYTHON, job_rows
from benchmarks.speed.peers import segresnet
from benchmarks.speed.tables import Row


def rows(bench: Bench) -> Iterator[Row]:
    prepared, raw, large = inputs.prepared_job(bench), inputs.raw_job(bench), inputs.large_tumor_job(bench)
    network = {"MONAI's SegResNet": bench.measure("MONAI", segresnet)}
    yield from job_rows(bench, prepared, goal="5 times, in 1 GiB", peers=network)
    yield from job_rows(bench, raw, goal="8 s")
    yield from job_rows(bench, large)
    for job in (raw, large):
        preparing = replace(job, title=job.title.replace("Tumour", "Prepare"), kind="prepare")
        yield from job_rows(bench, preparing, [PYTHON, COMMAND])
