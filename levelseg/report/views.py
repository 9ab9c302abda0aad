"""Pictures of outlines on three planes. A user's names stay out of them: the page shows those as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from PIL import Image
from scipy.ndimage import binary_fill_holes

from levelseg.box import Colour
from levelseg.report.planes import PIXELS, Place, Plane, places
from levelseg.result import Result, Segmentation
from levelseg.volume import Volume

_BACKDROPS = {"t1c": "T1c", "flair": "FLAIR", "t2": "T2", "t1": "T1", "anisotropy": "the anisotropy map"}
_WHITE, _CYAN = (1.0, 1.0, 1.0), (0.2, 0.85, 1.0)
_LETTER_PLACES = ((0.035, 0.5), (0.965, 0.5), (0.5, 0.96), (0.5, 0.035))
_TEXT: dict[str, Any] = {
    "color": "white",
    "path_effects": [withStroke(linewidth=2.5, foreground="black")],
    "va": "center",
}


@dataclass(frozen=True, eq=False)
class Outlines:
    """Where a volume has certain values, or for None any but 0, each with its colour."""

    volume: Volume
    colours: dict[int | None, Colour]
    dashed: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """A row of planes. With `contrast`, the greys spread over the values in and about the first outlines."""

    caption: str
    planes: Sequence[Plane]
    image: Volume
    outlines: Sequence[Outlines]
    contrast: bool = False

    def picture(self, format: str) -> bytes:
        file = BytesIO()
        self._drawn.save(file, format, quality=88, subsampling=0)
        return file.getvalue()

    @cached_property
    def _drawn(self) -> Image.Image:
        figure = Figure((4.01 * len(self.planes), 4), 110, facecolor="black")
        canvas = FigureCanvasAgg(figure)
        greys = np.stack([plane.sample(self.image, smooth=True) for plane in self.planes])
        labels = [np.stack([plane.sample(each.volume) for plane in self.planes]) for each in self.outlines]
        greys = _windowed(greys, labels[0] > 0 if self.contrast and greys.ndim == 3 else None)
        for number, plane in enumerate(self.planes):
            axes = figure.add_axes(((number + 0.005) / len(self.planes), 0, 0.99 / len(self.planes), 1))
            axes.imshow(greys[number], cmap="gray", vmin=0, vmax=1)
            for outlines, values in zip(self.outlines, labels, strict=True):
                _draw_outlines(axes, outlines, values[number])
            _annotate(axes, plane)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])


def outline_views(result: Result, image: Volume, reference: Segmentation | None, tumor: bool) -> list[View]:
    """The largest finding on each sequence, then every other one on the first."""
    backdrops = {title: result.maps[name]() for name, title in _BACKDROPS.items() if name in result.maps}
    backdrops = backdrops or {"": image}
    outlines = [Outlines(result.labels, {segment.label: segment.colour for segment in result.segments})]
    if reference:
        outlines.append(Outlines(reference.labels, {None: _WHITE}, dashed=True))
    views = []
    for number, place in enumerate(places(result, by_piece=tumor)):
        planes = place.planes()
        for title, backdrop in list(backdrops.items())[: 1 if number else None]:
            name = "A further piece" if tumor and number else place.name
            caption = " on ".join(filter(None, (name, title)))
            views.append(View(caption, planes, backdrop, outlines, contrast=not title and not tumor))
    return views


def alignment_views(result: Result, image: Volume) -> list[View]:
    """The brain mask on the scan and on the registered atlas, through the same planes."""
    if "brain_mask" not in result.maps:
        return []
    mask = result.maps["brain_mask"]()
    grid = image.standard().grid
    middle = grid.to_index(mask.grid.to_world(np.argwhere(mask.array[::2, ::2, ::2]).mean(axis=0) * 2))
    # A little off the midline, the sagittal plane cuts brain rather than the gap between the hemispheres.
    voxel = np.clip(np.round(middle + np.array([0, 0, 8]) / grid.spacing), 0, np.array(grid.shape) - 1)
    planes = Place("", grid, voxel, tuple(slice(0, length) for length in grid.shape)).planes()
    views = [View("The brain mask on the scan", planes, image, [Outlines(mask, {None: _CYAN})])]
    if "atlas" in result.maps:
        caption = "The same mask on the registered atlas"
        views.append(View(caption, planes, result.maps["atlas"](), [Outlines(mask, {None: _CYAN})]))
    return views


def _windowed(values: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
    """Values from 0 to 1. In CT, a window from air to bone would leave every organ the same grey."""
    known = np.isfinite(values)
    low, high = np.percentile(values[known], (0.5, 99.7)) if known.any() else (0, 1)
    high += (high - low) / 10  # Outlines show better on grey than on white.
    if inside is not None and (inside := inside & known).any():
        darkest, brightest = np.percentile(values[inside], (2, 98))
        margin = max(1.5 * (brightest - darkest), (high - low) / 8)
        # Only a range that reaches far below zero is CT's; MR looks as expected from black up.
        low, high = max(low, darkest - margin) if low < -high / 4 else low, min(high, brightest + margin)
    return np.nan_to_num(np.clip((values - low) / ((high - low) or 1), 0, 1))


def _draw_outlines(axes: Axes, outlines: Outlines, values: np.ndarray) -> None:
    masks = [(values > 0 if value is None else values == value, colour) for value, colour in outlines.colours.items()]
    # Neighbours share a border. The smaller comes last, so that a part within another keeps its colour.
    for mask, colour in sorted(masks, key=lambda pair: -binary_fill_holes(pair[0]).sum()):
        if mask.any():
            # The padding closes an outline that reaches the picture's edge.
            edges = np.arange(-1, PIXELS + 1)
            style = {"linewidths": 0.7, "linestyles": ":"} if outlines.dashed else {"linewidths": 1.2}
            axes.contour(edges, edges, np.pad(mask, 1), [0.5], colors=[colour], **style)


def _annotate(axes: Axes, plane: Plane) -> None:
    axes.set(xlim=(-0.5, PIXELS - 0.5), ylim=(PIXELS - 0.5, -0.5))
    axes.set_axis_off()
    for letter, (x, y) in zip(plane.sides, _LETTER_PLACES, strict=True):
        axes.text(x, y, letter, transform=axes.transAxes, ha="center", size=13, weight="bold", **_TEXT)
    axes.text(0.02, 0.965, plane.name, transform=axes.transAxes, size=9, **_TEXT)
    length = 10 ** np.floor(np.log10(plane.width_mm / 3))
    length *= 5 if 5 * length < plane.width_mm / 3 else 1
    axes.plot([0.97 - length / plane.width_mm, 0.97], [0.025] * 2, "w", transform=axes.transAxes, linewidth=2)
    axes.text(0.97, 0.06, f"{length:g} mm", transform=axes.transAxes, ha="right", size=8, **_TEXT)
