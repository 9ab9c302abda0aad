"""What a user should know about a result."""

from collections.abc import Sequence

import numpy as np

from levelseg.settings.tumor import SHIPPED_MODEL_NOTE
from levelseg.tumor.belief import Belief
from levelseg.tumor.model import TumorModel
from levelseg.tumor.study import ENHANCING, WHOLE, Study

_SURE_ENOUGH = 0.85
_FAINT = 0.2
_MAX_SHARE_OF_BRAIN = 0.3


def notes_about(model: TumorModel, given: Sequence[str], *, shipped: bool, found: bool) -> tuple[str, ...]:
    notes = [] if found else ["No tumour was found. This does not rule a tumour out."]
    if unused := [name for name in given if name not in model.sequences]:
        notes.append(f"The model was trained without {' and '.join(unused)}, which served only to prepare the scans.")
    if not model.divides:
        notes.append("The whole tumour is one segment: this model does not tell its parts apart.")
    elif "t1c" in unused or "t1c" not in given:
        notes.append("The whole tumour is one segment: its parts cannot be told apart without T1c.")
    notes.append(SHIPPED_MODEL_NOTE if shipped else "LevelSeg is research software, not a medical device.")
    return tuple(notes)


def doubts_about(study: Study, belief: Belief) -> list[str]:
    doubts = []
    if not study.sequences.keys() & {"t2", "flair"}:
        doubts.append("Without T2 or FLAIR, oedema and tumour that does not enhance are easily missed.")
    inside = belief.maps[WHOLE][belief.maps[WHOLE] > 0.5]
    if inside.size and inside.mean() < _SURE_ENOUGH:
        doubts.append("The model is unsure of much of this outline.")
    if len(belief.maps) > ENHANCING and inside.size and _FAINT < belief.maps[ENHANCING].max() <= 0.5:
        doubts.append("No enhancing tumour is shown, but faint enhancement is possible.")
    if inside.size * belief.grid.voxel_ml > _MAX_SHARE_OF_BRAIN * np.count_nonzero(study.brain) * study.grid.voxel_ml:
        doubts.append("The outline takes up over 30% of the brain, which few tumours do.")
    return doubts
