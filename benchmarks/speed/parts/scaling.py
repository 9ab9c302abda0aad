"""Time and memory at ten times the usual number of voxels."""

from collections.abc import Iterator

import numpy as np

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.files import levelseg_files
from benchmarks.speed.jobs import through_python
from benchmarks.speed.tables import Line, rounded

_HEADING = ("Ten times the voxels", "Seconds", "Times as long", "Peak GiB", "Times the memory")


def rows(bench: Bench) -> Iterator[Line]:
    liver, thinner = inputs.liver_job(bench), inputs.large_liver_job(bench)
    pairs = {
        "Boxes, the same liver in a longer scan": (liver, inputs.large_liver_job(bench, longer=True)),
        "Boxes, the liver in thinner slices": (liver, thinner),
        "Boxes, paper preset": (inputs.colour_job(bench, tenth=True), inputs.colour_job(bench)),
        "Tumour": (inputs.prepared_job(bench), inputs.large_tumor_job(bench)),
        "Fibres (11 times)": (inputs.fiber_job(bench), inputs.fiber_job(bench, large=True)),
        "Compare": (inputs.compare_job(bench), inputs.compare_job(bench, shape=inputs.LARGE_CT)),
    }
    measured = {work: [bench.measure(job.title, through_python, job) for job in jobs] for work, jobs in pairs.items()}
    files = [bench.work / f"written-{number}.nii.gz" for number in range(2)]
    written = zip((liver.source, thinner.source), files, strict=True)
    measured["Write `.nii.gz`"] = [bench.measure(file.name, levelseg_files, source, file) for source, file in written]
    measured["Read `.nii.gz`"] = [bench.measure(f"Read {file.name}", levelseg_files, file, None) for file in files]
    for work, sizes in measured.items():
        usual, large = (float(np.mean(figures["seconds"])) for figures in sizes)
        less, more = (figures["peak"] / 2**30 for figures in sizes)
        times, memory = f"{rounded(usual)} to {rounded(large)}", f"{less:.2f} to {more:.2f}"
        yield Line(_HEADING, (work, times, rounded(large / usual), memory, rounded(more / less)))
