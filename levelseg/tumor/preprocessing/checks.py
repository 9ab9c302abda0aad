"""What is refused, and what is only doubted. docs/preprocessing.md gives the range that real scans score."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.tumor.preprocessing.likeness import Agreement, Anatomy
from levelseg.tumor.preprocessing.scan import TITLES
from levelseg.tumor.preprocessing.search import Pose

Pairs = Mapping[tuple[str, str], Agreement]

# Information in a head and in a stripped brain: enough by itself, and enough if the anatomy within agrees too.
_AMPLE_NATS = (0.48, 0.6)
_LEAST_NATS = (0.28, 0.45)
_LEAST_CORRELATION = 0.12
# Information within the brain: what noise scores by chance, and the least that a brain adds to it.
_CHANCE_NATS = 0.012
_LEAST_INNER_NATS = 0.01
_SCALES = (0.62, 1.2)
_LEAST_OVERLAP = 0.3
_WHOLE_OVERLAP = 0.9


def shows_brain(pose: Pose, anatomy: Anatomy) -> bool:
    scales = np.linalg.svd(pose.matrix[:3, :3], compute_uv=False)
    least = _LEAST_NATS if anatomy.correlation > _LEAST_CORRELATION else _AMPLE_NATS
    return bool(
        pose.overlap > _LEAST_OVERLAP
        and pose.nats > least[pose.stripped]
        and pose.inner > _LEAST_INNER_NATS + _CHANCE_NATS / pose.overlap
        and _SCALES[0] < scales.min() <= scales.max() < _SCALES[1]
    )


def no_brain(*names: str) -> LevelSegError:
    return LevelSegError(
        f"No brain was found in the {_listed(names)}: the atlas could not be aligned. Give an MRI of the head that "
        "shows most of the brain, with the right voxel size; noise, CT and other parts of the body cannot be used."
    )


def _listed(names: tuple[str, ...]) -> str:
    *others, last = (TITLES[name] for name in names)
    return f"{', '.join(others)} and {last} scans" if others else f"{last} scan"


def refuse_repeats(pairs: Pairs) -> None:
    for names, pair in pairs.items():
        # T1 and T1c may differ in no more than a small lesion.
        if pair.difference < 0.025 or (pair.correlation > 0.97 and set(names) != {"t1", "t1c"}):
            raise LevelSegError(
                f"The {_listed(names)} are the same image. Give each scan once, and leave out a sequence that you lack."
            )


def _match(pair: Agreement) -> bool:
    return pair.edges > 0.45 or (pair.edges > 0.15 and pair.edges > 1.55 * pair.mirrored)


def strangers(names: list[str], anchor: str, pairs: Pairs) -> list[str]:
    """The sequences that no chain of matching pairs joins to the anchor."""
    joined = {anchor}
    for _ in names:
        joined |= {name for both, pair in pairs.items() if joined & set(both) and _match(pair) for name in both}
    return [name for name in names if name not in joined]


def mismatch(name: str, anchor: str) -> LevelSegError:
    return LevelSegError(
        f"The {_listed((name,))} could not be aligned with the {_listed((anchor,))}: they seem to show different "
        "heads, or one is mirrored. Check that all sequences are of one patient and one visit, or leave that one out."
    )


def refuse_swaps(anatomies: Mapping[str, Anatomy], pairs: Pairs) -> None:
    """Fluid is bright in T2 alone, grey matter is darker than white in T1 alone, and vessels light up in T1c."""
    for (first, one), (second, other) in permutations(anatomies.items(), 2):
        pair = pairs.get((first, second))
        if (
            (first == "t2" and one.fluid < other.fluid - 0.4)
            or (first == "flair" and second != "t2" and one.grey < other.grey - 0.3 and one.grey < -0.3)
            or ((first, second) == ("t1", "t1c") and pair and pair.brighter[0] > 0.004 + 10 * pair.brighter[1])
        ):
            if (first, second) == ("t1", "t1c") or _looks_like(other) == first:
                raise LevelSegError(f"The {_listed((first, second))} seem to be swapped. Exchange them.")
    for name, anatomy in anatomies.items():
        if _plainly_not(name, anatomy):
            raise LevelSegError(
                f"The scan given as {TITLES[name]} looks like a {TITLES[_looks_like(anatomy)]} scan. "
                "Check which file is which sequence."
            )


def _looks_like(anatomy: Anatomy) -> str:
    return "t2" if anatomy.fluid > 0.4 else "t1" if anatomy.grey < -0.3 else "flair"


def _plainly_not(name: str, anatomy: Anatomy) -> bool:
    if name == "t2":
        return anatomy.fluid < -0.4
    if name == "flair":
        return anatomy.fluid > 1.0 or anatomy.grey < -0.75
    return anatomy.fluid > 0.5 or anatomy.grey > 0.4


def coverage_doubts(poses: Mapping[str, Pose]) -> list[str]:
    return [
        f"The {_listed((name,))} shows only about {5 * round(20 * pose.overlap)}% of the brain."
        for name, pose in poses.items()
        if pose.overlap < _WHOLE_OVERLAP
    ]
