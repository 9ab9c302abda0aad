"""What users would run instead. Each function imports its own library, in a child of its own."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.child import Figures, seconds_of, timed
from benchmarks.speed.jobs import Job

GROW = "Grow from seeds"


def grow(*jobs: Job) -> Figures:
    """Lists of `seconds` from the job's boxes, and from those with the `correction`. Painting them is not counted."""
    import numpy as np

    from benchmarks.box_tasks import grow_from_seeds, seeds_for_peer
    from levelseg.marks import Marks
    from levelseg.volume import Volume

    corners = np.zeros((8, 8, 8), np.uint8)
    corners[0, 0, 0], corners[-1, -1, -1] = 1, 2
    grow_from_seeds(Volume(corners, np.eye(4)), corners)  # Loads ITK.
    figures: Figures = {"seconds": [], "correction": []}
    for job in jobs:
        image, (boxes, more) = job.read(), job.boxes()
        name = next(box.name for box in boxes if box.role == "object")
        for key, drawn in {"seconds": boxes, **({"correction": boxes + more} if more else {})}.items():
            seeds = seeds_for_peer(Marks(name, image.grid, drawn))
            figures[key].append(seconds_of(partial(grow_from_seeds, image, seeds)))
    return figures


def segresnet() -> Figures:
    """The faster of two passes of the network in MONAI's BraTS bundle. Random weights take as long as trained ones."""
    import torch
    from monai.networks.nets import SegResNet

    layers: dict[str, Any] = {"init_filters": 16, "blocks_down": (1, 2, 2, 4), "blocks_up": (1, 1, 1)}
    model = SegResNet(in_channels=4, out_channels=3, **layers).eval()
    with torch.inference_mode():
        one_pass = partial(model, torch.randn(1, 4, 240, 240, 160))
        return {"seconds": min(seconds_of(one_pass), seconds_of(one_pass))}


def _cropped_masks(job: Job) -> tuple[list[Any], list[float]]:
    """The peers get masks cut down to the objects, which spares them most of the image."""
    from levelseg.volume import bounds

    result, reference = (side.labels for side in job.read())
    window = bounds(result.array | reference.array, 1)
    return [side.array[window].copy() for side in (result, reference)], result.spacing.tolist()


def medpy_scores(job: Job) -> Figures:
    from medpy import metric

    masks, spacing = _cropped_masks(job)

    def score() -> list[float]:
        distances = [measure(*masks, spacing) for measure in (metric.hd, metric.hd95, metric.assd)]
        return [metric.dc(*masks), metric.jc(*masks), *distances]

    return {"seconds": timed(score)}


def simpleitk_scores(job: Job) -> Figures:
    """Overlap and the Hausdorff distance; it has no filter for the percentile."""
    import SimpleITK as sitk

    masks, spacing = _cropped_masks(job)
    images = [sitk.GetImageFromArray(mask) for mask in masks]
    for image in images:
        image.SetSpacing(spacing[::-1])
    filters = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    return {"seconds": timed(lambda: [measure.Execute(*images) for measure in filters])}


def simpleitk_files(source: Path, target: Path | None) -> Figures:
    """Read `source` or, with a `target`, write it there."""
    import SimpleITK as sitk

    def read() -> Any:
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(source)) if source.is_dir() else source)

    image = read()
    if target:
        return {"seconds": timed(partial(sitk.WriteImage, image, target, True)), "bytes": target.stat().st_size}
    del image
    return {"seconds": timed(read)}
