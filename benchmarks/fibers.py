"""Fibre bundles: accuracy on phantoms and brains, and speed beside DIPY.

python -m benchmarks.fibers DTI_FOLDER [--only phantoms dipy callosum speed tracking]

The folder holds prisma_ortho, prisma_2axis and tractor_maps, each with tensor.nrrd and callosum.mrk.json.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import nibabel
import nrrd
import numpy as np
from dipy.core.gradients import gradient_table
from dipy.data import default_sphere
from dipy.direction.peaks import PeaksAndMetrics
from dipy.io import read_bvals_bvecs
from dipy.reconst.dti import TensorModel, decompose_tensor, fractional_anisotropy
from dipy.tracking.stopping_criterion import BinaryStoppingCriterion
from dipy.tracking.tracker import deterministic_tracking, eudx_tracking
from scipy.spatial.transform import Rotation

from benchmarks import fiber_phantoms as phantoms
from benchmarks.fiber_phantoms import dice, matrices_of
from levelseg.box import Box
from levelseg.fibers.session import FiberSession, segment_fibers
from levelseg.fibers.tracker import Tracker
from levelseg.io.markups import read_boxes
from levelseg.io.tensors import read_tensors
from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import thread_count
from levelseg.kernels.tensors import principal_directions, tensor_shapes
from levelseg.kernels.tracking import Stepping
from levelseg.progress import silent
from levelseg.settings.base import PRESETS
from levelseg.settings.fibers import FiberSettings
from levelseg.volume import Volume

BRAINS = ("prisma_ortho", "prisma_2axis", "tractor_maps")
NOISE = 5e-5
PAPER_SHAPE = (32, 256, 256)


def brain(folder: Path) -> tuple[Volume, list[Box]]:
    return read_tensors(folder / "tensor.nrrd"), read_boxes(folder / "callosum.mrk.json")


def fastest(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), value


def on_phantoms(_: Path) -> None:
    steps = (48, 24, 12)
    for name, rise in (("arc", 0), ("helix", 15)):
        errors = np.array(phantoms.tracking_errors(rise, steps))
        print(f"{name}: steps {steps} mm, errors {errors.round(4)} mm, orders {-np.diff(np.log2(errors)).round(2)}")
    for make in (phantoms.arc, phantoms.helix, phantoms.touching, phantoms.stacked):
        for noise in (0, NOISE):
            tensors, boxes, bundles = make(noise)
            for preset in PRESETS:
                labels = segment_fibers(tensors, boxes, FiberSettings(preset)).labels.array
                least = min(dice(labels == label, bundle) for label, bundle in enumerate(bundles, 1))
                print(f"{make.__name__}, noise {noise:g}, {preset}: Dice {least:.3f}")


class Agreement(NamedTuple):
    """How far 99.9% of the positive tensors' anisotropies and directions are from DIPY's."""

    file: str
    positive_share: float
    anisotropy: float
    degrees: float

    @classmethod
    def of(cls, file: str, tensors: np.ndarray, anisotropy: np.ndarray, directions: np.ndarray) -> Self:
        shapes, ours = (array[0, 0] for array in tensor_shapes(tensors[None, None]))
        gaps = np.abs(ours - anisotropy)[ours > 0]
        angles = np.degrees(np.linalg.norm(np.cross(principal_directions(shapes), directions), axis=1))[ours > 0.1]
        return cls(file, len(gaps) / len(ours), float(np.percentile(gaps, 99.9)), float(np.percentile(angles, 99.9)))


def against_dipy(data: Path) -> list[Agreement]:
    folder = data / BRAINS[0]
    image: Any = nibabel.load(folder / "dwi.nii.gz")
    strengths, directions = read_bvals_bvecs(str(folder / "dwi.bval"), str(folder / "dwi.bvec"))
    signals = image.get_fdata()
    head = (signals > 0).all(axis=3) & (signals[..., 0] > signals[..., 0].mean())
    fit = TensorModel(gradient_table(strengths, bvecs=directions)).fit(signals[head])
    # DIPY leaves the gradients in the file's frame, which for FSL's files has left-handed voxel axes.
    axes = image.affine[:3, :3] / image.header.get_zooms()[:3]
    fitted = read_tensors(folder / "dwi.nii.gz").array.swapaxes(0, 2)[head]
    expected = fit.evecs[..., 0] @ (axes * [-np.sign(np.linalg.det(axes)), 1, 1]).T
    stored = read_tensors(folder / "tensor.nrrd").array
    stored = stored[stored.any(axis=3)]
    values, vectors = decompose_tensor(matrices_of(stored).astype(float))
    return [
        Agreement.of("dwi.nii.gz", fitted, fit.fa, expected),
        Agreement.of("tensor.nrrd", stored, fractional_anisotropy(values), vectors[..., 0]),
    ]


def neighbours(tensors: Volume, boxes: Sequence[Box]) -> dict[str, np.ndarray]:
    """Rough masks of the callosum's neighbours, by direction and by place between its two boxes."""
    shapes, anisotropy = tensor_shapes(tensors.array)
    _, forward, upward = np.moveaxis(np.abs(principal_directions(shapes)), 3, 0)
    first, second = (box.center for box in boxes[:2])
    x, y, z = phantoms.positions(tensors.grid) - ((first + second) / 2)[:, None, None, None]
    between = (anisotropy > 0.3) & (np.abs(y) < 0.4 * abs(first[1] - second[1]))
    return {
        "cingulum": between & (forward > 0.8) & (np.abs(x) < 13) & (z > 8) & (z < 28),
        "corticospinal": between & (upward > 0.7) & (np.abs(x) < 32) & (z < 0),
    }


def in_turned_frame(path: Path) -> Volume:
    array, header = nrrd.read(str(path), index_order="C")
    frame = Rotation.from_euler("xyz", (25, -40, 70), degrees=True).as_matrix()
    turned = (frame.T @ array.reshape(*array.shape[:3], 3, 3) @ frame).reshape(array.shape).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        copy = f"{folder}/turned.nrrd"
        nrrd.write(copy, turned, header | {"measurement frame": frame.T, "encoding": "raw"}, index_order="C")
        return read_tensors(copy)


def redrawn(boxes: Sequence[Box]) -> dict[str, list[Box]]:
    objects = [box for box in boxes if box.role == "object"]
    tilt, middle = Rotation.from_euler("y", 20, degrees=True).as_matrix(), (boxes[0].center + boxes[1].center) / 2
    return {
        "no background": objects,
        "one box": objects[:1],
        "15 mm thick": [replace(box, size=np.array([15, *box.size[1:]])) for box in boxes],
        "two slices": [replace(boxes[0], center=boxes[0].center + np.array([3, 0, 0])), *boxes[1:]],
        "tilted 20°": [replace(b, center=middle + tilt @ (b.center - middle), axes=tilt @ b.axes) for b in boxes],
    }


def on_callosum(data: Path) -> None:
    for preset in PRESETS:
        settings, found = FiberSettings(preset), []
        for name in BRAINS:
            tensors, boxes = brain(data / name)
            session = FiberSession(tensors)
            result = session.segment(boxes, settings)
            found.append(result.labels)
            mask = result.labels.array > 0
            left, right = np.percentile(phantoms.positions(tensors.grid)[0][mask] - boxes[0].center[0], (1, 99))
            taken = ", ".join(f"{n} {mask[near].mean():.1%}" for n, near in neighbours(tensors, boxes).items())
            print(f"{preset}, {name}: {result.volumes_ml()['callosum']:.0f} mL, {left:.0f} to {right:.0f} mm, {taken}")
            others = {how: session.segment(drawn, settings).labels.array for how, drawn in redrawn(boxes).items()}
            print("  redrawn:", ", ".join(f"{how} {dice(mask, labels > 0):.2f}" for how, labels in others.items()))
        straight = found[0].array > 0
        angled = resample(found[1], found[0].grid, nearest=True).array > 0
        boxes = read_boxes(data / BRAINS[0] / "callosum.mrk.json")
        turned = segment_fibers(in_turned_frame(data / BRAINS[0] / "tensor.nrrd"), boxes, settings).labels.array > 0
        print(
            f"{preset}: two slice angles, Dice {dice(straight, angled):.3f}; turned frame {dice(straight, turned):.4f}"
        )


def at_paper_size(data: Path) -> None:
    tensors, boxes = brain(data / BRAINS[0])
    large = resample(tensors, tensors.grid.resized(PAPER_SHAPE))
    large = large.with_array(np.ascontiguousarray(large.array))
    for preset in PRESETS:
        settings, session = FiberSettings(preset), FiberSession(large)
        session.segment(boxes[:-1], settings)
        again, _ = fastest(partial(session.segment, boxes, settings))
        seconds, result = fastest(partial(segment_fibers, large, boxes, settings))
        print(
            f"256 x 256 x 32, {preset}: {result.details['seeds']:,} seeds, {seconds:.2f} s; one more box {again:.2f} s"
        )


def trackers(tensors: Volume, seeds: np.ndarray) -> dict[str, Callable[[], list[np.ndarray]]]:
    """Trackers that give lines in array indices. Their inputs are made beforehand, which only DIPY finds slow."""
    shapes, anisotropy = tensor_shapes(tensors.array)
    passable, flat = anisotropy > 0.1, np.ravel_multi_index(tuple(seeds.T), tensors.shape)
    ours = Tracker(tensors.with_array(shapes), passable, Stepping())

    def levelseg() -> list[np.ndarray]:
        batches = ours.each_batch(flat, lambda voxels, fibers: [fibers[n] for n in range(len(voxels))], silent)
        return [line for batch in batches for line in batch]

    axes = tensors.affine[:3, :3] / tensors.spacing
    matrices, vertices = axes.T @ matrices_of(tensors.array[passable]) @ axes, default_sphere.vertices
    odf = np.zeros((*tensors.shape, len(vertices)))
    odf[passable] = np.einsum("vi,nij,vj->nv", vertices, np.linalg.inv(matrices), vertices, optimize=True) ** -1.5
    peaks = PeaksAndMetrics()
    peaks.sphere, peaks.peak_values = default_sphere, np.zeros((*tensors.shape, 5))
    peaks.peak_indices = np.full((*tensors.shape, 5), -1, np.int32)
    peaks.peak_values[..., 0], peaks.peak_indices[..., 0] = anisotropy, np.where(passable, odf.argmax(axis=3), -1)
    peaks.peak_dirs = vertices[peaks.peak_indices] * (peaks.peak_indices >= 0)[..., None]
    stop, headings = BinaryStoppingCriterion(passable), vertices[peaks.peak_indices[(*seeds.T, 0)]]

    origins = np.ascontiguousarray(seeds, float)

    def dipy(track: Callable[..., Any], step: float, **model: Any) -> list[np.ndarray]:
        rules = {"step_size": step, "max_angle": 40, "min_len": 0, "nbr_threads": thread_count(), "random_seed": 1}
        return list(track(origins, stop, np.eye(4), seed_directions=headings, sphere=default_sphere, **rules, **model))

    return {
        "LevelSeg": levelseg,
        **{f"DIPY deterministic, step {s}": partial(dipy, deterministic_tracking, s, sf=odf) for s in (0.2, 0.5, 1)},
        **{f"DIPY EuDX, step {s}": partial(dipy, eudx_tracking, s, pam=peaks) for s in (0.2, 0.5)},
    }


def beside_dipy(data: Path) -> None:
    """Steps are in voxels. On the arc a fibre should keep its distance from the axis, and its place along it."""
    arc = phantoms.arc().tensors
    for name, tensors in (("arc", arc), (BRAINS[0], brain(data / BRAINS[0])[0])):
        seeds = np.argwhere(tensor_shapes(tensors.array)[1] > 0.1)
        seeds, reference = seeds[:: max(len(seeds) // 10_000, 1)], None
        for tracker, track in trackers(tensors, seeds).items():
            seconds, lines = fastest(track)
            lines = [tensors.grid.to_world(line) for line in lines]
            metres = sum(np.linalg.norm(np.diff(line, axis=0), axis=1).sum() for line in lines) / 1000
            reference = reference or seconds
            row = (
                f"{name}, {len(seeds):,} seeds, {tracker}: {seconds:.3f} s (x{seconds / reference:.1f}), {metres:.0f} m"
            )
            if tensors is arc:
                drifts = [np.hypot(np.ptp(np.hypot(line[:, 0], line[:, 2])), np.ptp(line[:, 1])) for line in lines]
                row += f", drift {np.mean(drifts):.3f} mm"
            print(row)


PARTS: dict[str, Callable[[Path], None]] = {
    "phantoms": on_phantoms,
    "dipy": lambda data: print(*against_dipy(data), sep="\n"),
    "callosum": on_callosum,
    "speed": at_paper_size,
    "tracking": beside_dipy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.only:
        PARTS[part](arguments.data)


if __name__ == "__main__":
    main()
