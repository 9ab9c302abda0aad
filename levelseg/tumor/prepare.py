"""From scans as acquired to aligned, stripped and normalised sequences with a registered atlas (Cobzas 3.1)."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import each
from levelseg.progress import Progress, Step, silent
from levelseg.tumor.preprocessing import checks
from levelseg.tumor.preprocessing.brain import find_brain
from levelseg.tumor.preprocessing.intensity import correct, fit_template, white_level
from levelseg.tumor.preprocessing.landmarks import interior
from levelseg.tumor.preprocessing.likeness import Profile, agreement, anatomy
from levelseg.tumor.preprocessing.prepared import Prepared as Prepared
from levelseg.tumor.preprocessing.scan import TITLES, clean
from levelseg.tumor.preprocessing.search import View, locate, measure, settle
from levelseg.tumor.preprocessing.sequences import align_finely, align_roughly, share_outline
from levelseg.tumor.preprocessing.warp import fit_warp
from levelseg.volume import Volume

REFERENCE_ORDER = ("t1c", "t1", "flair", "t2")
"""The first of these that is given lends its world to the result."""

Key = TypeVar("Key")
Value = TypeVar("Value")


def prepare(scans: Mapping[str, Volume], progress: Progress = silent, originals: bool = False) -> Prepared:
    """Prepare any of "t1", "t1c", "t2" and "flair" of one head, or refuse them with a `LevelSegError`.

    `originals` adds the uncorrected sequences and the fitted templates, which the published method uses.
    """
    if not scans or set(scans) - set(TITLES):
        raise LevelSegError(f"Give one or more of the sequences {', '.join(TITLES)}, not {sorted(scans) or 'none'}.")
    names = [name for name in TITLES if name in scans]
    reference = next(name for name in REFERENCE_ORDER if name in scans)
    work = _Work(progress)

    work.begin(0.0, "Finding the brain")
    raw = work.map(lambda name: locate(clean(name, scans[name]), work.tick), names)
    found = [n for n, (scan, pose) in raw.items() if checks.shows_brain(pose, anatomy(scan, pose.matrix))]
    if not found:
        raise checks.no_brain(*names)
    # The others are aligned to the one that shows most of the brain, or of equals to the one most like the atlas.
    anchor = max(found, key=lambda name: raw[name].pose.overlap - 0.03 * names.index(name))

    work.begin(0.25, "Correcting and aligning the sequences")
    views, from_anchor = _correct_and_align(scans, raw, anchor, work)
    transforms = {name: from_anchor[name] @ np.linalg.inv(from_anchor[reference]) for name in names}
    transforms[reference] = np.eye(4)
    uncorrected = {name: view.scan for name, view in raw.items()} if originals else {}
    raw.clear()
    pairs, doubts = _compare(views, anchor, found, work)

    work.begin(0.55, "Aligning the atlas")
    warp = fit_warp(list(views.values()), views[reference].pose.matrix, work.tick)
    inside = warp.displaced(interior().points)
    anatomies = work.map(lambda name: anatomy(views[name].scan, views[name].pose.matrix, inside), names)
    checks.refuse_swaps(anatomies, pairs)

    work.begin(0.75, "Masking the brain")
    brain, coverage = find_brain(views, transforms, reference, warp)

    def carried(name: str, volume: Volume) -> np.ndarray:
        array = resample(volume, brain.grid, transform=transforms[name]).array
        return np.multiply(array, coverage[name], out=array)

    def original(name: str) -> np.ndarray:
        scan = uncorrected[name]
        return carried(name, scan.volume) / white_level(scan.small, views[name].pose.matrix)

    work.begin(0.85, "Resampling")
    atlas = warp.atlas_on(brain.grid.resized(np.array(brain.shape) // 2))
    plain = work.map(original, uncorrected)
    prepared = Prepared(
        grid=brain.grid,
        reference=reference,
        sequences=work.map(lambda name: carried(name, views[name].scan.volume), names),
        coverage=coverage,
        brain=brain.array,
        atlas=atlas,
        mirror=warp.mirror(),
        from_atlas=warp.matrix,
        transforms=transforms,
        originals=plain,
        templates=work.map(lambda n: fit_template(n, brain.with_array(plain[n]), coverage[n], atlas), plain),
        details={
            "brain_ml": round(int(np.count_nonzero(brain.array)) * brain.grid.voxel_ml, 1),
            "sequences": {n: _describe(views[n], anatomies[n].correlation, transforms[n]) for n in names},
            "edge_agreement": {"-".join(both): round(pair.edges, 2) for both, pair in pairs.items()},
        },
        doubts=(*doubts, *checks.doubts({name: view.pose for name, view in views.items()}, anatomies)),
    )
    work.begin(1.0, "Prepared")
    return prepared


@dataclass
class _Work:
    """Shares sequences among the cores. Only the caller's thread reports progress, but a failure stops them all."""

    progress: Progress
    step: Step = field(default_factory=lambda: Step(0.0, ""))
    caller: int = field(default_factory=threading.get_ident)
    failure: Exception | None = None

    def begin(self, fraction: float, message: str) -> None:
        self.step = Step(fraction, message)
        self.tick()

    def tick(self) -> None:
        if self.failure:
            raise self.failure
        if threading.get_ident() == self.caller:
            try:
                self.progress(self.step)
            except Exception as error:
                self.failure = error
                raise

    def map(self, function: Callable[[Key], Value], keys: Iterable[Key]) -> dict[Key, Value]:
        def task(key: Key) -> tuple[Key, Value]:
            self.tick()
            return key, function(key)

        return dict(each(task, keys))


def _correct_and_align(
    scans: Mapping[str, Volume], raw: Mapping[str, View], anchor: str, work: _Work
) -> tuple[dict[str, View], dict[str, np.ndarray]]:
    """Corrected scans that all share the anchor's pose, and the matrices from the anchor's world to theirs."""
    matrix = raw[anchor].pose.matrix
    rough = work.map(lambda name: np.eye(4) if name == anchor else align_roughly(raw[anchor], raw[name]), raw)
    corrected = work.map(lambda name: correct(raw[name].scan, rough[name] @ matrix), raw)
    fixed = View(corrected[anchor], settle(corrected[anchor], raw[anchor].pose))

    def finish(name: str) -> np.ndarray:
        if name == anchor:
            return np.eye(4)
        same_grid = scans[name].standard().grid.matches(scans[anchor].standard().grid)
        return align_finely(fixed, raw[name]._replace(scan=corrected[name]), rough[name], same_grid)

    from_anchor = work.map(finish, raw)

    def view(name: str) -> View:
        return View(
            corrected[name], measure(corrected[name], from_anchor[name] @ fixed.pose.matrix, raw[name].pose.stripped)
        )

    return work.map(view, raw), from_anchor


def _compare(views: Mapping[str, View], anchor: str, found: list[str], work: _Work) -> tuple[checks.Pairs, list[str]]:
    """Refuse sequences that do not belong together. `found` are those in which a brain was found unaided."""
    if len(views) == 1:
        return {}, []
    profiles = work.map(lambda name: Profile.of(views[name].scan, views[name].pose.matrix), views)
    compared = work.map(lambda both: agreement(profiles[both[0]], profiles[both[1]]), combinations(views, 2))
    pairs = {both: pair for both, pair in compared.items() if pair}
    checks.refuse_repeats(pairs)
    doubts = []
    for name in checks.strangers(list(views), anchor, pairs, all(view.pose.stripped for view in views.values())):
        if name not in found:
            raise checks.no_brain(name)
        if not share_outline(views[anchor], views[name]):
            raise checks.mismatch(name, anchor)
        doubts.append(f"The {TITLES[name]} scan agrees poorly with the {TITLES[anchor]} scan; check their alignment.")
    return pairs, doubts


def _describe(view: View, correlation: float, transform: np.ndarray) -> dict[str, Any]:
    return {
        "already_stripped": view.pose.stripped,
        "moved": not np.allclose(transform, np.eye(4)),
        "brain_in_view": round(view.pose.overlap, 2),
        "atlas_information": round(view.pose.nats, 2),
        "atlas_correlation": round(correlation, 2),
    }
