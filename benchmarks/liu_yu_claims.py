"""Measure Liu and Yu's claims with the paper preset, beside SimpleITK, PyMaxflow and scikit-image.

Graph cut and minimal variance are shown at the best of several settings, chosen by the reference labels.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.box_tasks import Task, box_tasks, dice
from levelseg.box import Box
from levelseg.boxes.paper import PaperEvidence
from levelseg.boxes.session import segment_boxes
from levelseg.kernels.distance import distance_to
from levelseg.kernels.edges import to_grey
from levelseg.kernels.filters import gaussian
from levelseg.kernels.levelset import edge_energy
from levelseg.marks import BINDING, Marks
from levelseg.metrics import Score, compare
from levelseg.progress import silent
from levelseg.result import Result, Segment, Segmentation
from levelseg.settings.boxes import BoxSettings
from levelseg.volume import Volume

EVERYWHERE = np.s_[:, :, :]


class PaperTask(Task):
    """A task for the paper preset. Its first box is inside the object."""

    @property
    def marks(self) -> Marks:
        return Marks(self.boxes[0].name, self.image.grid, self.boxes)

    def run(self, passes: int = 3) -> Result:
        return segment_boxes(self.image, self.boxes, settings=BoxSettings(preset="paper", passes=passes))

    def dice(self, mask: np.ndarray) -> float:
        return dice(mask, self.truth)

    def score(self, mask: np.ndarray) -> Score:
        segments = (Segment(1, "object", (1, 0, 0)),)
        return compare(*(Segmentation(self.image.with_array(m), segments) for m in (mask, self.truth)))[0]

    def best(self, masks: Iterable[np.ndarray]) -> np.ndarray:
        return max(masks, key=self.dice)


def read_task(case: Path, name: str) -> PaperTask:
    task = next(task for task in box_tasks(case.parent, case.name) if task.name == name)
    boxes = sorted(task.boxes, key=lambda box: box.role != "object")
    return PaperTask(task.image.standard(), boxes, task.image.with_array(task.truth).standard().array)


def one_box_task(scans: Path) -> PaperTask:
    """White matter from its largest box alone, which lies in the left hemisphere."""
    task = read_task(scans / "boxes" / "brain_t1", "white_matter")
    box = max((box for box in task.boxes if box.role == "object"), key=lambda box: box.size.prod())
    return PaperTask(task.image, [box], task.truth)


def texture_task() -> PaperTask:
    """A ball of fine grain in coarser grain. Both have the same mean and the same variance."""
    rng, shape = np.random.default_rng(0), (64, 64, 64)
    truth = np.linalg.norm(np.indices(shape) - 31.5, axis=0) < 22
    voxels = np.empty(shape)
    for region, grain in ((truth, 0.5), (~truth, 1.2)):
        noise = gaussian(rng.normal(size=shape), grain)[region]
        voxels[region] = 100 + 20 * (noise - noise.mean()) / noise.std()
    image = Volume(voxels, np.eye(4)).standard()
    windows = {"ball": np.s_[20:44, 20:44, 20:44], "background": np.s_[:8, :, :], "background_1": np.s_[:, :, 56:]}
    return PaperTask(image, [Box.from_window(name, image.grid, window) for name, window in windows.items()], truth)


def hemisphere_shares(task: PaperTask, mask: np.ndarray) -> tuple[float, float]:
    """The share of the object found to the left, and to the right, of its middle."""
    rightward, found = task.image.grid.to_world(np.argwhere(task.truth))[:, 0], mask[task.truth]
    left = rightward < rightward.mean()
    return float(found[left].mean()), float(found[~left].mean())


def geodesic_contour(task: PaperTask, contrast: float, steps: int) -> np.ndarray:
    """SimpleITK's classical level set, grown from the boxes. It slows to half at `contrast` mean gradients."""
    seeds, spacing = task.marks.paint(EVERYWHERE) > 0, task.image.spacing
    signed = distance_to(seeds, spacing) - distance_to(~seeds, spacing)
    image, start = (sitk.GetImageFromArray(array.astype(np.float32)) for array in (task.image.array, signed))
    for volume in (image, start):
        volume.SetSpacing(spacing[::-1].tolist())
    gradient = sitk.GradientMagnitudeRecursiveGaussian(image, 0.5 * spacing.min())
    half = contrast * float(sitk.GetArrayViewFromImage(gradient).mean())
    speed = sitk.Sigmoid(gradient, -half / 6, half, 1.0, 0.0)
    level = sitk.GeodesicActiveContourLevelSet(start, speed, 0.002, 2.0, 1.0, 1.0, steps)
    return sitk.GetArrayFromImage(level) < 0


def graph_cut(probability: np.ndarray, painted: np.ndarray, smoothness: float) -> np.ndarray:
    import maxflow  # Only the `bench` extra has it, and tests import this module.

    log_odds = np.log((probability + 1e-4) / (1 - probability + 1e-4)) + 1e6 * painted * (abs(painted) == BINDING)
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(probability.shape)
    graph.add_grid_edges(nodes, smoothness)
    graph.add_grid_tedges(nodes, np.maximum(-log_odds, 0), np.maximum(log_odds, 0))
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def minimal_variance(task: PaperTask, steps: int) -> np.ndarray:
    """Chan and Vese's level set, from the object's boxes."""
    from skimage.segmentation import morphological_chan_vese

    seeds = task.marks.paint(EVERYWHERE) > 0
    return morphological_chan_vese(to_grey(task.image.array, "pca"), steps, seeds, smoothing=0) > 0


def show_hemispheres(task: PaperTask) -> None:
    print("Figure 2: one box in the left hemisphere, and no background box")
    masks = {f"paper preset, passes {passes}": task.run(passes).labels.array > 0 for passes in (1, 3)}
    for contrast, steps in ((0.3, 600), (0.6, 300), (0.6, 600), (1.0, 600)):
        masks[f"geodesic contour, {contrast}, {steps} steps"] = geodesic_contour(task, contrast, steps)
    for method, mask in masks.items():
        left, right = hemisphere_shares(task, mask)
        print(f"  {method:34} Dice {task.dice(mask):.3f}  found left {left:.2f}, right {right:.2f}")


def show_comparison(title: str, task: PaperTask) -> None:
    """Figure 4's energies; then figure 7's three methods, where the first two share one pass's probabilities."""
    print(title)
    for energy in task.run().energies:
        print(f"  pass {energy.number}: classifier energy {energy.classifier:.4g}, edge energy {energy.edge:.4g}")
    estimate = PaperEvidence(task.image, "pca").estimate(task.marks, None, silent)
    masks = {
        "classifier alone": estimate.probability > 0.5,
        "level set": task.run(passes=1).labels.array > 0,
        "graph cut": task.best(graph_cut(estimate.probability, estimate.painted, weight) for weight in (0.5, 2, 8)),
        "minimal variance": task.best(minimal_variance(task, steps) for steps in (5, 20)),
    }
    true_area = edge_energy(task.truth, None, task.image.spacing)
    for method, mask in masks.items():
        score, area = task.score(mask), edge_energy(mask, None, task.image.spacing) / true_area
        distance = np.inf if score.mean_distance_mm is None else score.mean_distance_mm
        print(f"  {method:18} Dice {score.dice:.3f}  mean distance {distance:.2f} mm  area {area:.2f} of true")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="the folder that holds boxes/brain_t1 and boxes/frog")
    scans = parser.parse_args().scans
    show_hemispheres(one_box_task(scans))
    show_comparison("Two textures of equal mean and variance", texture_task())
    show_comparison("White matter, T1", read_task(scans / "boxes" / "brain_t1", "white_matter"))
    show_comparison("Frog liver, colour cryosections", read_task(scans / "boxes" / "frog", "liver"))


if __name__ == "__main__":
    main()
