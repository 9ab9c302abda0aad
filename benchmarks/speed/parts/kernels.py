"""The hottest kernels: their vector instructions, and their distance from the machine's limits."""

from collections.abc import Iterator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.child import ONE_THREAD
from benchmarks.speed.hot_loops import hottest
from benchmarks.speed.limits import limits
from benchmarks.speed.tables import Line, rounded

_CODE = ("Hottest kernels", "Kernel", "Share of the time", "Vector instructions", "Scalar instructions")
_LIMITS = ("One core", "Operations, 10⁹/s", "Memory, GB/s", "Share of the nearer limit")
_NAMES = {"operations": "arithmetic", "bytes": "memory"}


def rows(bench: Bench) -> Iterator[Line]:
    jobs = {
        "Boxes": inputs.liver_job(bench),
        "Boxes, paper preset": inputs.colour_job(bench, tenth=True),
        "Tumour": inputs.raw_job(bench),
        "Fibres": inputs.fiber_job(bench),
    }
    for work, job in jobs.items():
        for name, kernel in bench.measure(job.title, hottest, job, environment=ONE_THREAD)["kernels"].items():
            vector = f"{kernel['vector']}, up to {kernel['bits']} bits" if kernel["vector"] else "0"
            yield Line(_CODE, (work, f"`{name}`", f"{kernel['share']:.0%}", vector, str(kernel["scalar"])))

    measured = bench.measure("One core", limits, environment=ONE_THREAD)
    machine = measured["machine"]
    yield Line(_LIMITS, ("Measured limit", *(rounded(machine[key] / 1e9) for key in _NAMES), ""))
    for name, kernel in measured["kernels"].items():
        share, limit = max((kernel[key] / machine[key], limit) for key, limit in _NAMES.items())
        yield Line(_LIMITS, (f"`{name}`", *(rounded(kernel[key] / 1e9) for key in _NAMES), f"{share:.0%} of {limit}"))
