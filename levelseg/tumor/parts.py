"""The tumour's parts: their label values, names and terminology."""

import re

import numpy as np

from levelseg.result import Code, Segment

_ALTERED = Code("49755003", "Morphologically Altered Structure")
_MASS = Code("4147007", "Mass")

PARTS = (
    Segment(1, "Necrosis", (0.85, 0.25, 0.25), _ALTERED, Code("6574001", "Necrosis")),
    Segment(2, "Oedema", (0.30, 0.72, 0.40), _ALTERED, Code("79654002", "Edema")),
    Segment(3, "Enhancing tumour", (0.98, 0.80, 0.15), _ALTERED, _MASS),
)
UNDIVIDED = Segment(2, "Whole tumour", (0.30, 0.72, 0.40), _ALTERED, _MASS)

LABEL_OF_RANK = np.array([0, 2, 1, 3], np.uint8)
"""A rank counts the nested regions (whole, core, enhancing) that hold a voxel."""
RANK_OF_LABEL = {1: 2, 2: 1, 3: 3, 4: 3}

_NAMES = {r"necro|non[ _-]?enhanc": 2, r"o?edema|ödem": 1, r"enhanc": 3}


def rank_of_name(name: str) -> int | None:
    """The rank of the part that a box or a segment is named after, if any."""
    return next((rank for pattern, rank in _NAMES.items() if re.search(pattern, name.casefold())), None)
