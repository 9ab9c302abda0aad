"""What is refused, and what is only doubted."""

from collections.abc import Mapping

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.tumor.preprocessing.likeness import Agreement, Anatomy
from levelseg.tumor.preprocessing.scan import TITLES
from levelseg.tumor.preprocessing.search import Pose

Pairs = Mapping[tuple[str, str], Agreement]

# Information that a head and a stripped brain need: with no likeness of their anatomy to the atlas's, and at least.
_AMPLE_NATS = (0.44, 0.62)
_LEAST_NATS = (0.26, 0.42)
_NATS_PER_CORRELATION = 1.2
_WEAK_CORRELATION = 0.2
# Information within the brain: what noise scores by chance, and the least that a brain adds to it.
_CHANCE_NATS = 0.012
_LEAST_INNER_NATS = 0.01
_SCALES = (0.62, 1.2)
_LEAST_OVERLAP = 0.3
_WHOLE_OVERLAP = 0.9
# Edges that two sequences must share: enough by itself, the least in a head and in a stripped brain, and the lead
# over the same pair with one mirrored.
_AMPLE_EDGES = 0.42
_LEAST_EDGES = (0.18, 0.28)
_EDGES_OVER_MIRRORED = 0.07
_WEIGHTING = {"t1": "t1", "t1c": "t1", "t2": "t2", "flair": "flair"}


def shows_brain(pose: Pose, anatomy: Anatomy) -> bool:
    scales = np.linalg.svd(pose.matrix[:3, :3], compute_uv=False)
    needed = max(_LEAST_NATS[pose.stripped], _AMPLE_NATS[pose.stripped] - _NATS_PER_CORRELATION * anatomy.correlation)
    return bool(
        pose.overlap > _LEAST_OVERLAP
        and pose.nats * (1 if pose.stripped else np.sqrt(pose.overlap)) > needed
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


def _match(pair: Agreement, stripped: bool) -> bool:
    if pair.mirrored > pair.edges + _EDGES_OVER_MIRRORED:
        return False
    return pair.edges > min(_AMPLE_EDGES, max(_LEAST_EDGES[stripped], pair.mirrored + _EDGES_OVER_MIRRORED))


def strangers(names: list[str], anchor: str, pairs: Pairs, stripped: bool) -> list[str]:
    """The sequences that no chain of matching pairs joins to the anchor."""
    joined, links = {anchor}, [set(both) for both, pair in pairs.items() if _match(pair, stripped)]
    for _ in names:
        joined = joined.union(*(link for link in links if link & joined))
    return [name for name in names if name not in joined]


def mismatch(name: str, anchor: str) -> LevelSegError:
    return LevelSegError(
        f"The {_listed((name,))} could not be aligned with the {_listed((anchor,))}: they seem to show different "
        "heads, or one is mirrored. Check that all sequences are of one patient and one visit."
    )


def refuse_swaps(anatomies: Mapping[str, Anatomy], pairs: Pairs) -> None:
    """Fluid is bright in T2 alone, grey matter is darker than white in T1 alone, and vessels light up in T1c."""
    for name, anatomy in anatomies.items():
        if _plainly_not(name, anatomy):
            looks = _looks_like(anatomy)
            for other, its_anatomy in anatomies.items():
                if _WEIGHTING[other] == looks and _looks_like(its_anatomy) == _WEIGHTING[name]:
                    raise _swapped(name, other)
            raise LevelSegError(
                f"The scan given as {TITLES[name]} looks like a {TITLES[looks]} scan. Check which file is which."
            )
    for name in ("t1", "t1c"):
        if {name, "flair"} <= set(anatomies) and anatomies["flair"].grey < min(anatomies[name].grey - 0.4, -0.45):
            raise _swapped(name, "flair")
    if (pair := pairs.get(("t1", "t1c"))) and pair.brighter[0] > 0.004 + 10 * pair.brighter[1]:
        raise _swapped("t1", "t1c")


def _swapped(*names: str) -> LevelSegError:
    return LevelSegError(f"The {_listed(names)} seem to be swapped. Exchange them.")


def _looks_like(anatomy: Anatomy) -> str:
    return "t2" if anatomy.fluid > 0.4 else "t1" if anatomy.grey < -0.3 else "flair"


def _plainly_not(name: str, anatomy: Anatomy) -> bool:
    if name == "t2":
        return anatomy.fluid < -0.4
    if name == "flair":
        return anatomy.fluid > 1.0 or anatomy.grey < -0.75
    return anatomy.fluid > 0.5 or anatomy.grey > 0.4


def doubts(poses: Mapping[str, Pose], anatomies: Mapping[str, Anatomy]) -> list[str]:
    found = [
        f"The {_listed((name,))} shows only about {5 * round(20 * pose.overlap)}% of the brain."
        for name, pose in poses.items()
        if pose.overlap < _WHOLE_OVERLAP
    ]
    if max(anatomy.correlation for anatomy in anatomies.values()) < _WEAK_CORRELATION:
        found.append("The atlas fits this brain poorly; check the brain mask.")
    return found
