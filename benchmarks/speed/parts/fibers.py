"""Fibre bundles in a brain as scanned and at the paper's size, and the tracker beside DIPY's."""

from collections.abc import Iterator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import job_rows
from benchmarks.speed.tables import Row, rounded
from benchmarks.speed.tracking import tracking


def rows(bench: Bench) -> Iterator[Row]:
    usual = inputs.fiber_job(bench)
    yield from job_rows(bench, usual)
    yield from job_rows(bench, inputs.fiber_job(bench, large=True))
    measured = bench.measure("Tracking", tracking, usual.source)
    for name, figures in measured["trackers"].items():
        notes = f"{figures['metres']:.0f} m of fibres; drifts {rounded(figures['drift'])} mm on an arc"
        yield Row(f"Tracking from {measured['seeds']:,} seeds", name, figures["seconds"], None, notes)
