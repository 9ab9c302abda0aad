"""Fibre bundles: accuracy on phantoms and brains, and agreement with DIPY.

python -m benchmarks.fibers DTI_FOLDER [--only phantoms dipy callosum]

The folder holds prisma_ortho, prisma_2axis and tractor_maps, each with tensor.nrrd and callosum.mrk.json.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import nibabel
import nrrd
import numpy as np
from dipy.core.gradients import gradient_table
from dipy.io import read_bvals_bvecs
from dipy.reconst.dti import TensorModel, decompose_tensor, fractional_anisotropy
from scipy.spatial.transform import Rotation

from benchmarks import fiber_phantoms as phantoms
from benchmarks.box_tasks import dice
from benchmarks.fiber_phantoms import matrices_of
from levelseg.box import Box
from levelseg.fibers.session import FiberSession, segment_fibers
from levelseg.io.markups import read_boxes
from levelseg.io.tensors import read_tensors
from levelseg.kernels.resample import resample
from levelseg.kernels.tensors import principal_directions, tensor_shapes
from levelseg.settings.base import PRESETS
from levelseg.settings.fibers import FiberSettings
from levelseg.volume import Volume

BRAINS = ("prisma_ortho", "prisma_2axis", "tractor_maps")
NOISE = 5e-5


def brain(folder: Path) -> tuple[Volume, list[Box]]:
    return read_tensors(folder / "tensor.nrrd"), read_boxes(folder / "callosum.mrk.json")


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


PARTS: dict[str, Callable[[Path], None]] = {
    "phantoms": on_phantoms,
    "dipy": lambda data: print(*against_dipy(data), sep="\n"),
    "callosum": on_callosum,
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
