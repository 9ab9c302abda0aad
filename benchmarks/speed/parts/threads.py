"""One thread against all."""

from collections.abc import Iterator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.child import ONE_THREAD
from benchmarks.speed.jobs import through_python
from benchmarks.speed.tables import Line, rounded
from levelseg.kernels.runtime import thread_count


def rows(bench: Bench) -> Iterator[Line]:
    heading = ("Threads", "Seconds on one", f"Seconds on {thread_count()}", "Gain")
    for job in (
        inputs.liver_job(bench),
        inputs.large_liver_job(bench),
        inputs.colour_job(bench, tenth=True),
        inputs.prepared_job(bench),
        inputs.raw_job(bench),
        inputs.fiber_job(bench, large=True),
        inputs.compare_job(bench),
    ):
        every = bench.measure(job.title, through_python, job)["seconds"][0]
        one = bench.measure(f"{job.title}, one thread", through_python, job, environment=ONE_THREAD)["seconds"][0]
        yield Line(heading, (job.title, rounded(one), rounded(every), f"{one / every:.2f}"))
