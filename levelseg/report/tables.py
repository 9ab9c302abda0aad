"""Figures as text, the same on the terminal and on a page."""

from collections.abc import Mapping, Sequence
from typing import Any

MEASURES = {
    "dice": ("Dice", ".3f"),
    "jaccard": ("Jaccard", ".3f"),
    "hausdorff_mm": ("Hausdorff mm", ".2f"),
    "hausdorff95_mm": ("HD95 mm", ".2f"),
    "mean_distance_mm": ("Mean mm", ".2f"),
    "volume_ml": ("Result mL", ".2f"),
    "reference_volume_ml": ("Reference mL", ".2f"),
}
"""Each measure's key in a record, its heading and its number format."""


def millilitres(volume: float) -> str:
    """Two decimals, or as many more as a small animal's organ needs."""
    return f"{volume:.2g}" if 0 < volume < 0.1 else f"{volume:.2f}"


def score_table(scores: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """The headings, then a row for each score. A distance to nothing is a dash."""
    rows = [
        [row["name"], *("-" if row[key] is None else format(row[key], style) for key, (_, style) in MEASURES.items())]
        for row in scores
    ]
    return [["Segment", *(heading for heading, _ in MEASURES.values())], *rows]
