"""Settings of fibre bundle segmentation."""

from dataclasses import dataclass

from levelseg.settings.base import Settings, option, preset_option

TENSOR_ORDERS = ("upper", "lower", "diagonal")
"""How a file may order six components: the upper or the lower triangle row by row, or the diagonal first."""

TENSOR_FRAMES = ("fsl", "voxel", "ras", "lps")
"""The axes along which a file may give tensors or gradients."""


@dataclass(frozen=True)
class FiberSettings(Settings):
    min_anisotropy: float = option(
        float, 0.1, "Fibres start from, and stay in, voxels whose fractional anisotropy is above this.", range=(0, 1)
    )
    max_turn: float = preset_option(
        float, "A fibre stops where it turns by more degrees within one voxel.", default=40.0, paper=90.0, range=(1, 90)
    )
    reach: str = preset_option(
        str,
        "On the slice, keep what is attached to the boxes, or find tissue of that look everywhere.",
        default="attached",
        paper="everywhere",
        choices=("attached", "everywhere"),
    )
    classifier_weight: float = preset_option(
        float, "How strongly the surface follows the probabilities.", default=0.6, paper=0.6, range=(0, 5)
    )
    edge_weight: float = preset_option(
        float, "How strongly the surface snaps to edges.", default=0.0, paper=0.6, range=(0, 5)
    )
    curvature_weight: float = preset_option(
        float, "How strongly the surface is smoothed.", default=0.08, paper=0.25, range=(0, 5)
    )
