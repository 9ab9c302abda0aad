"""How well a tumour's labels agree with a reference: BraTS's Dice for each region, and the measures of Cobzas et al."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from levelseg.metrics import compare
from levelseg.result import Segmentation
from levelseg.tumor.parts import LABEL_OF_RANK, UNDIVIDED
from levelseg.tumor.study import REGIONS
from levelseg.volume import Volume


def score_labels(labels: Volume, ranks: Volume, divided: bool) -> dict[str, float | None]:
    """Against reference `ranks` on the same grid. All but the parts' Dice concern the whole tumour."""
    found = np.argsort(LABEL_OF_RANK).astype(np.uint8)[labels.array]
    scores: dict[str, float | None] = {}
    for region, name in enumerate(REGIONS if divided else REGIONS[:1]):
        ours, theirs = found > region, ranks.array > region
        total = np.count_nonzero(ours) + np.count_nonzero(theirs)
        scores[name] = 2 * int(np.count_nonzero(ours & theirs)) / int(total) if total else 1.0
    sides = (v.with_array((v.array > 0) * np.uint8(UNDIVIDED.label)) for v in (labels, ranks))
    whole = compare(*(Segmentation(side, (UNDIVIDED,)) for side in sides))[-1]
    return scores | {
        name: getattr(whole, name) for name in ("jaccard", "hausdorff_mm", "hausdorff95_mm", "mean_distance_mm")
    }


def mean_scores(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """The mean of each measure over the rows that have it."""
    measures = dict.fromkeys(key for row in rows for key, value in row.items() if isinstance(value, float))
    return {key: float(np.mean([row[key] for row in rows if row.get(key) is not None])) for key in measures}
