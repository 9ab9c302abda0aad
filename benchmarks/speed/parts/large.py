"""Boxes on the largest images: a liver in 800 slices, and the paper preset at the paper's size."""

from collections.abc import Iterator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import PYTHON, job_rows
from benchmarks.speed.tables import Row


def rows(bench: Bench) -> Iterator[Row]:
    liver = inputs.large_liver_job(bench)
    yield from job_rows(bench, liver, goal=f"3 s; {3 * liver.source.stat().st_size / 2**30:.2f} GiB, thrice the image")
    yield from job_rows(bench, inputs.small_job(bench, "paper"))
    yield from job_rows(bench, inputs.colour_job(bench, tenth=True), [PYTHON])
    yield from job_rows(bench, inputs.colour_job(bench), [PYTHON], "30 s and 3 GiB for the three passes")
