"""The jobs that are timed, and the inputs that are made for them from the data folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import nrrd
import numpy as np
import pydicom
from pydicom.uid import generate_uid

from benchmarks.box_tasks import box_tasks
from benchmarks.speed.bench import Bench
from benchmarks.speed.jobs import Job
from levelseg.box import Box
from levelseg.boxes.session import segment_boxes
from levelseg.io.images import read_volume, write_volume
from levelseg.io.markups import read_boxes, write_boxes
from levelseg.io.names import SEQUENCES
from levelseg.io.tensors import read_tensors
from levelseg.kernels.resample import resample
from levelseg.kernels.window import resize
from levelseg.tensors import CHANNEL_OF
from levelseg.volume import Volume
from training.boxes.drawing import HABITS, User

LIVER, FROG, SMALL = "boxes/chaos_ct", "boxes/frog", "boxes/hippocampus_001"
PREPARED, RAW, BRAIN = "tumor/BraTS-GLI-00000-000", "heads/TCGA-FG-6692", "dti/prisma_ortho"
LARGE_CT, PAPER_COLOUR, PAPER_TENSORS = (800, 512, 512), (190, 344, 425), (32, 256, 256)
DICOM_SLICES = 400
_TENFOLD = 10 ** (1 / 3)


def _enlarged(volume: Volume, shape: Sequence[int]) -> Volume:
    """The same block of the world and the same type of voxel."""
    channels = np.moveaxis(volume.array.reshape(*volume.shape, -1), 3, 0)
    array = np.stack([resize(channel, shape).astype(volume.array.dtype) for channel in channels], axis=3)
    return Volume(array if volume.channels > 1 else array[..., 0], volume.grid.resized(shape).affine)


def _write_moved(path: Path, boxes: Path) -> None:
    """As a correction, the last box again, 5 mm further forward."""
    last = read_boxes(boxes)[-1]
    write_boxes(path, [replace(last, center=np.add(last.center, (0, 5, 0)))])


def task_jobs(bench: Bench) -> list[Job]:
    """Every box task, with a box in the thickest part of its result's error."""

    def make(folder: Path) -> None:
        for task in box_tasks(bench.data / "boxes"):
            found = segment_boxes(task.image, task.boxes).labels.array > 0
            box = User(task.truth, task.image.grid, np.random.default_rng(0)).correct(found) or task.boxes[0]
            named = replace(box, name=task.name) if box.role == "object" else box
            write_boxes(folder / f"{task.folder.name}-{task.name}.mrk.json", [named])

    corrections, jobs = bench.made("corrections", make), []
    for path in sorted(bench.data.glob("boxes/*/*.mrk.json")):
        title, image = f"{path.parent.name}/{path.name.split('.')[0]}", next(path.parent.glob("image.*"))
        jobs.append(Job(title, "boxes", image, path, corrections / f"{path.parent.name}-{path.name}"))
    return jobs


def unseen_jobs(bench: Bench) -> list[Job]:
    """Scans on which the box method was neither trained nor tuned, with boxes drawn for this run."""

    def job(title: str, case: str, image: str, mask: str) -> Job:
        def make(folder: Path) -> None:
            truth = read_volume(bench.data / "heads" / case / mask)
            boxes, _ = User(truth.array > 0, truth.grid, np.random.default_rng(7)).draw(HABITS["spread boxes"])
            write_boxes(folder / "boxes.mrk.json", boxes)

        return Job(title, "boxes", bench.data / "heads" / case / image, bench.made(case, make) / "boxes.mrk.json")

    return [
        job("Boxes, a new tumour, 512 x 512 x 30", "TCGA-06-1802", "t1c.nii.gz", "hdglio_prediction.nii.gz"),
        job("Boxes, a new whole brain, 256 x 224 x 26", "TCGA-FG-6692", "t1.nii.gz", "t1_brainmask.nii.gz"),
    ]


def small_job(bench: Bench, preset: str = "default") -> Job:
    folder = bench.data / SMALL
    title = f"Boxes, {preset} preset, 35 x 51 x 35"
    return Job(title, "boxes", folder / "image.nii.gz", folder / "hippocampus.mrk.json", preset=preset)


def liver_job(bench: Bench) -> Job:
    folder = bench.data / LIVER
    return Job("Boxes, a liver, 512 x 512 x 78", "boxes", folder / "image.nii.gz", folder / "liver.mrk.json")


def large_liver_job(bench: Bench, longer: bool = False) -> Job:
    """The same liver in thinner slices or, if `longer`, in the same slices of a scan that is mirrored on and on."""
    usual = liver_job(bench)

    def make(folder: Path) -> None:
        image = read_volume(usual.source)
        padding = (0, LARGE_CT[0] - image.shape[0]), (0, 0), (0, 0)
        large = image.with_array(np.pad(image.array, padding, "reflect")) if longer else _enlarged(image, LARGE_CT)
        write_volume(folder / "image.nii", large)
        _write_moved(folder / "more.mrk.json", bench.data / LIVER / "liver.mrk.json")

    folder = bench.made("longer-ct" if longer else "thinner-ct", make)
    title = f"Boxes, a liver, 512 x 512 x 800{', longer scan' * longer}"
    return replace(usual, title=title, source=folder / "image.nii", correction=folder / "more.mrk.json")


def colour_job(bench: Bench, tenth: bool = False) -> Job:
    """The paper preset on the frog, with the paper's number of voxels or a tenth of them."""
    shape = [round(n / _TENFOLD) if tenth else n for n in PAPER_COLOUR]

    def make(folder: Path) -> None:
        write_volume(folder / "image.nrrd", _enlarged(read_volume(bench.data / FROG / "image.nrrd"), shape))

    image = bench.made(f"frog-{shape[0]}", make) / "image.nrrd"
    title = f"Boxes, paper preset, colour, {' x '.join(map(str, shape))}"
    return Job(title, "boxes", image, bench.data / FROG / "liver.mrk.json", preset="paper", slow=True)


def prepared_job(bench: Bench) -> Job:
    def make(folder: Path) -> None:
        truth = read_volume(bench.data / PREPARED / "seg.nii.gz")
        edge = truth.grid.to_world(np.quantile(np.argwhere(truth.array), 0.75, axis=0))
        write_boxes(folder / "more.mrk.json", [Box("background", edge, np.full(3, 15.0))])

    correction = bench.made("tumor-correction", make) / "more.mrk.json"
    return Job("Tumour, four prepared sequences", "tumor", bench.data / PREPARED, correction=correction)


def raw_job(bench: Bench) -> Job:
    return Job("Tumour, four raw sequences with the skull on", "tumor", bench.data / RAW)


def large_tumor_job(bench: Bench) -> Job:
    def make(folder: Path) -> None:
        for name in SEQUENCES:
            scan = read_volume(bench.data / PREPARED / f"{name}.nii.gz")
            whole = scan.with_array(scan.array.astype(np.int16))
            write_volume(folder / f"{name}.nii", _enlarged(whole, [round(n * _TENFOLD) for n in scan.shape]))

    return Job("Tumour, four sequences of 517 x 517 x 334", "tumor", bench.made("large-tumor", make))


def fiber_job(bench: Bench, large: bool = False) -> Job:
    tensors, boxes = bench.data / BRAIN / "tensor.nrrd", bench.data / BRAIN / "callosum.mrk.json"

    def make(folder: Path) -> None:
        _write_moved(folder / "more.mrk.json", boxes)
        volume = _enlarged(read_tensors(tensors), PAPER_TENSORS)
        matrix = volume.grid.ijk_to_ras
        header = {
            "space": "right-anterior-superior",
            "kinds": ["3D-matrix", "domain", "domain", "domain"],
            "space directions": np.vstack([np.full(3, np.nan), matrix[:3, :3].T]),
            "space origin": matrix[:3, 3],
            "measurement frame": np.eye(3),
            "encoding": "raw",
        }
        matrices = volume.array[..., CHANNEL_OF].reshape(*volume.shape, 9)
        nrrd.write(str(folder / "tensor.nrrd"), matrices, header, index_order="C")

    folder = bench.made("fibers", make)
    title = f"Fibres, the corpus callosum, {'256 x 256 x 32' if large else '72 x 72 x 36'}"
    return Job(title, "fibers", folder / "tensor.nrrd" if large else tensors, boxes, folder / "more.mrk.json")


def compare_job(bench: Bench, case: str = LIVER, shape: Sequence[int] | None = None) -> Job:
    """A case's first task against its reference, on the case's grid or on one of `shape`."""

    def make(folder: Path) -> None:
        task = next(box_tasks(bench.data / "boxes", Path(case).name))
        for name, mask in (("result", segment_boxes(task.image, task.boxes).labels.array), ("reference", task.truth)):
            labels = task.image.with_array((mask > 0).view(np.uint8))
            grid = labels.grid.resized(shape or labels.shape)
            write_volume(folder / f"{name}.nii.gz", resample(labels, grid, nearest=True))

    folder = bench.made(f"compare-{Path(case).name}{'-large' * bool(shape)}", make)
    size = " x ".join(map(str, (shape or read_volume(folder / "result.nii.gz").shape)[::-1]))
    return Job(f"Compare, {size}", "compare", folder / "result.nii.gz", folder / "reference.nii.gz")


def large_dicom(bench: Bench) -> Path:
    """A plain axial series, made by repeating one real slice."""

    def make(folder: Path) -> None:
        dataset = pydicom.dcmread(min((bench.data / "dicom" / "ct_gantry_tilt_uneven").iterdir()))
        dataset.ImageOrientationPatient, dataset.GantryDetectorTilt = [1, 0, 0, 0, 1, 0], 0
        for number in range(DICOM_SLICES):
            dataset.ImagePositionPatient, dataset.InstanceNumber = [0, 0, number], number + 1
            dataset.SOPInstanceUID = generate_uid()
            dataset.save_as(folder / f"{number:04}.dcm", enforce_file_format=True)

    return bench.made("dicom", make)


def training_job(patients: Path) -> Job:
    job = Job("", "train", patients, slow=True)
    return replace(job, title=f"Train on {len(job.cases())} patients")
