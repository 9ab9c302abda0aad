"""Examples that need no download: the embedded atlas as it is, and with a synthetic tumour."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from levelseg.box import Box
from levelseg.io.images import write_volume
from levelseg.io.markups import write_boxes
from levelseg.io.outputs import staged
from levelseg.result import Segment, Segmentation, default_colour
from levelseg.runs.boxes import BoxJob
from levelseg.runs.run import Job, Outputs, output_folder
from levelseg.runs.tumor import Scans, TumorJob
from levelseg.tumor.atlas import load_atlas
from levelseg.volume import Grid, Volume

# Name, centre and size in the atlas's world, in millimetres. Each also has its mirror image.
_BOXES = (
    ("White matter", (27, -12, 33), (10, 40, 12)),
    ("White matter", (23, 34, 6), (8, 10, 12)),
    ("White matter", (34, -54, 12), (6, 12, 12)),
    ("White matter", (42, -14, -17), (5, 20, 5)),
    ("White matter", (16, -20, 56), (7, 16, 10)),
    ("White matter", (18, -46, -37), (8, 10, 8)),
    ("White matter", (8, -38, 18), (14, 6, 6)),
    ("background", (25, 4, 0), (8, 14, 10)),
    ("background", (40, 4, -2), (6, 20, 10)),
    ("background", (10, -18, 7), (10, 14, 8)),
    ("background", (2, 20, 36), (4, 50, 12)),
    ("background", (26, -84, -38), (24, 6, 10)),
    ("background", (10, -12, 22), (5, 16, 4)),
    ("background", (24, -6, -22), (10, 10, 10)),
    ("background", (2, -66, 26), (4, 24, 30)),
    ("background", (76, -20, 10), (14, 60, 50)),
)
_LESION_CENTRE = np.array([31.0, -14.0, 30.0])
# Each sequence's brightness in necrosis, oedema and enhancing tumour, where white matter is 1.
_LESION_CONTRAST = {
    "t1": (0.58, 0.80, 0.76),
    "t1c": (0.66, 0.80, 1.85),
    "t2": (2.55, 2.05, 1.85),
    "flair": (1.45, 1.80, 1.65),
}
_WHITE_MATTER_LEVEL = 400
_NOISE = 0.02


@dataclass(frozen=True)
class Example:
    job: Job
    outputs: Outputs
    truth: Path


def box_inputs() -> tuple[Volume, list[Box]]:
    """The atlas's T1, with boxes in and around its white matter."""
    t1 = load_atlas().t1
    boxes = [
        Box(name, np.multiply(centre, (side, 1, 1)), np.array(size))
        for name, centre, size in _BOXES
        for side in (1, -1)
    ]
    return t1.with_array(np.rint(t1.array * 255).astype(np.uint8)), boxes


def tumor_inputs() -> tuple[dict[str, Volume], Segmentation]:
    """Four sequences of the atlas's head with a synthetic glioma in the right hemisphere, and its true labels."""
    atlas, random = load_atlas(), np.random.default_rng(0)
    white, fluid, brain = atlas.wm.array, atlas.csf.array, atlas.depth.array > 0
    t1, t2 = (volume.array / np.median(volume.array[white > 0.9]) for volume in (atlas.t1, atlas.t2))
    # Contrast brightens the scalp a little. FLAIR is T2 with less contrast and with fluid dark.
    healthy = {"t1": t1, "t1c": t1 * np.where(brain, 1 + 0.1 * atlas.gm.array, 1.25), "t2": t2}
    healthy["flair"] = np.where(brain, white + 1.25 * atlas.gm.array + 0.25 * fluid, 0.8 * t1)

    shares = _lesion(atlas.t1.grid, white, fluid, brain, random)
    scans = {}
    for name, tissue in healthy.items():
        mottling = 1 + 0.06 * _waves(atlas.t1.grid, 9, random)
        values = tissue * (1 - shares.sum(axis=0)) + np.tensordot(_LESION_CONTRAST[name], shares, 1) * mottling
        values = np.abs(values + _NOISE * random.standard_normal(values.shape, np.float32))
        scans[name] = atlas.t1.with_array(np.rint(values * _WHITE_MATTER_LEVEL).astype(np.int16))
    labels = np.where(shares.sum(axis=0) > 0.5, shares.argmax(axis=0) + 1, 0).astype(np.uint8)
    parts = enumerate(("Synthetic necrosis", "Synthetic oedema", "Synthetic enhancing tumour"), 1)
    segments = tuple(Segment(label, name, default_colour(label)) for label, name in parts)
    return scans, Segmentation(atlas.t1.with_array(labels), segments)


def write_examples(folder: Path) -> Iterator[Example]:
    """Write each example's inputs as a case folder, and give the run that segments them."""
    image, boxes = box_inputs()
    white = load_atlas().wm
    case = _write_case(folder / "brain", {"image": image, "reference": white.with_array(white.array > 0.5)})
    write_boxes(case / "boxes.mrk.json", boxes)
    job = BoxJob([case / "image.nii.gz"], [case / "boxes.mrk.json"])
    yield Example(job, _outputs(folder, "white_matter", "White matter in the atlas"), case / "reference.nii.gz")

    scans, truth = tumor_inputs()
    case = _write_case(folder / "synthetic", scans | {"seg": truth.labels})
    outputs = _outputs(folder, "synthetic_tumor", "A synthetic tumour in the atlas")
    yield Example(TumorJob(Scans(case)), outputs, case / "seg.nii.gz")


def _write_case(folder: Path, volumes: dict[str, Volume]) -> Path:
    with output_folder(folder), staged() as stage:
        for name, volume in volumes.items():
            write_volume(stage(folder / f"{name}.nii.gz"), volume)
    return folder


def _outputs(folder: Path, stem: str, title: str) -> Outputs:
    return Outputs(folder / f"{stem}.seg.nrrd", [folder / f"{stem}.html", folder / f"{stem}.png"], title=title)


def _lesion(
    grid: Grid, white: np.ndarray, fluid: np.ndarray, brain: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Each voxel's shares of necrosis, oedema and enhancing tumour: a ragged ring, with oedema in the white matter."""
    offsets = (grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - _LESION_CENTRE) / (1.0, 1.2, 1.0)
    radius = np.linalg.norm(offsets, axis=-1).astype(np.float32)
    lobed = radius + 1.5 * _waves(grid, 30, random)

    def within(limit: float, distance: np.ndarray, blur: float = 2) -> np.ndarray:
        return np.clip((limit - distance) / blur + 0.5, 0, 1) * brain

    core = within(16, lobed)
    necrosis = np.minimum(core, within(10.5, lobed + 1.5 * _waves(grid, 14, random)))
    swollen = within(17, radius - 10 * white + 2 * _waves(grid, 35, random), blur=5) * (1 - fluid)
    return np.stack([necrosis, np.maximum(swollen - core, 0), core - necrosis])


def _waves(grid: Grid, wavelength_mm: float, random: np.random.Generator, count: int = 8) -> np.ndarray:
    """A smooth random field of unit variance."""
    axes = np.ix_(
        *(np.arange(n, dtype=np.float32) * np.float32(d) for n, d in zip(grid.shape, grid.spacing, strict=True))
    )
    field = np.zeros(grid.shape, np.float32)
    for _ in range(count):
        numbers = random.standard_normal(3, np.float32) * np.float32(2 * np.pi / wavelength_mm / np.sqrt(3))
        field += np.sin(sum(k * axis for k, axis in zip(numbers, axes, strict=True)) + random.uniform(0, 2 * np.pi))
    return field * np.float32(np.sqrt(2 / count))
