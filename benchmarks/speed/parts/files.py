"""Reading and writing, beside SimpleITK."""

from collections.abc import Iterator

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.files import levelseg_files
from benchmarks.speed.jobs import PYTHON
from benchmarks.speed.peers import simpleitk_files
from benchmarks.speed.tables import Row, beside, rounded


def rows(bench: Bench) -> Iterator[Row]:
    liver, labels = inputs.liver_job(bench).source, inputs.compare_job(bench).source
    works = {
        "Read `.nii.gz`, 96 x 128 x 128": (bench.data / "boxes/brain_t1/image.nii.gz", None),
        "Read `.nii.gz`, 512 x 512 x 78": (liver, None),
        "Read `.nrrd`, colour, 270 x 190 x 107": (bench.data / inputs.FROG / "image.nrrd", None),
        "Read DICOM, JPEG 2000": (bench.data / "dicom/ct_jpeg2000", None),
        f"Read DICOM, 512 x 512 x {inputs.DICOM_SLICES}": (inputs.large_dicom(bench), None),
        "Write labels as `.nrrd`, 512 x 512 x 78": (labels, bench.work / "written.nrrd"),
        "Write a CT as `.nii.gz`, 512 x 512 x 78": (liver, bench.work / "written.nii.gz"),
    }
    for work, paths in works.items():
        ours, peer = (bench.measure(work, function, *paths) for function in (levelseg_files, simpleitk_files))
        notes = f"{beside(ours['seconds'], peer['seconds'], 'SimpleITK')} ({rounded(peer['seconds'])} s, "
        notes += f"{peer['peak'] / 2**30:.2f} GiB)"
        notes += f"; the file is {ours['bytes'] / peer['bytes']:.2f} times as large" if "bytes" in ours else ""
        yield Row(work, PYTHON, ours["seconds"], ours["peak"], notes)
