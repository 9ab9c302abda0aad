"""Settings of segmentation from boxes."""

from dataclasses import dataclass

from levelseg.settings.base import Settings, option, preset_option


@dataclass(frozen=True)
class BoxSettings(Settings):
    reach: str = preset_option(
        str,
        "Keep what is attached to the boxes, or find tissue of that look everywhere.",
        default="attached",
        paper="everywhere",
        choices=("attached", "everywhere"),
    )
    passes: int = preset_option(
        int, "Passes; each one retrains the classifier on the last result.", default=2, paper=3, range=(1, 20)
    )
    classifier_weight: float = preset_option(
        float, "How strongly the surface follows the probabilities.", default=0.6, paper=0.6, range=(0, 5)
    )
    edge_weight: float = preset_option(
        float, "How strongly the surface snaps to edges.", default=0.0, paper=0.6, range=(0, 5)
    )
    curvature_weight: float = preset_option(
        float, "How strongly the surface is smoothed.", default=0.05, paper=0.25, range=(0, 5)
    )
    grey: str = option(str, "pca", "How colour becomes grey for finding edges.", choices=("plain", "pca"))
