"""Count preprocessing's failures: `python -m benchmarks.preprocessing HEADS PATIENTS [--patients 12]`.

HEADS holds the real heads and their brain masks; PATIENTS holds stripped, aligned case folders with labels.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from levelseg.errors import LevelSegError
from levelseg.io.images import read_volume
from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample
from levelseg.tumor.prepare import Prepared, prepare
from levelseg.tumor.preprocessing.linear import rotation
from levelseg.tumor.simulate import Case, Degradation, Skull, degrade, transplant
from levelseg.volume import Volume, bounds, transform_points

SEQUENCES = ("t1", "t1c", "t2", "flair")
HEAD_MASKS = {"TCGA-FG-6692": "t1c_brainmask", "colin27": "t1_brain", "mrtrix_sub01": "brainmask"}
WRONG_DICE = 0.88
WRONG_MM = 2.5

Scans = Mapping[str, Volume]


def read_scans(folder: Path) -> dict[str, Volume]:
    return {name: read_volume(path) for name in SEQUENCES if (path := folder / f"{name}.nii.gz").exists()}


def read_mask(path: Path) -> Volume:
    mask = read_volume(path)
    return mask.with_array(mask.array > 0)


def brain_dice(prepared: Prepared, truth: Volume, scan: Volume) -> float:
    """On the reference scan's own voxels."""
    found = prepared.to_input(Volume(prepared.brain, prepared.grid.affine), scan.grid).array > 0.5
    expected = resample(truth, scan.grid).array > 0.5
    return 2 * np.count_nonzero(found & expected) / (np.count_nonzero(found) + np.count_nonzero(expected))


def alignment_error_mm(prepared: Prepared, case: Case) -> float:
    """The worst sequence's root mean square error over the brain."""
    points = case.brain.grid.to_world(8 * np.argwhere(case.brain.array[::8, ::8, ::8]))
    errors = [transform_points(prepared.transforms[name] - case.motions[name], points) for name in case.scans]
    return max(float(np.sqrt((error**2).sum(axis=1).mean())) for error in errors)


def only(case: Case, name: str) -> Case:
    motion = case.motions[name]
    labels, brain = (Volume(truth.array, motion @ truth.affine) for truth in (case.labels, case.brain))
    return Case({name: case.scans[name]}, labels, brain, {name: np.eye(4)})


def cut(case: Case, random: np.random.Generator) -> Case:
    """Lose the scans from one side, up to a quarter of the way through the brain."""
    axis, step = int(random.choice([0, 0, 1, 2])), int(random.choice([-1, 1]))
    scans = {}
    for name, scan in case.scans.items():
        extent = (bounds(resample(case.brain, scan.grid, nearest=True).array) or ())[axis]
        quarter = (extent.stop - extent.start) // 4
        kept = slice(extent.start + quarter, None) if step > 0 else slice(extent.stop - quarter)
        scans[name] = scan.crop(tuple(kept if along == axis else slice(None) for along in range(3)))
    return replace(case, scans=scans)


def lying(case: Case, turn: np.ndarray) -> Case:
    """The same voxels, with headers that put the head another way round."""
    labels, brain, *scans = (Volume(v.array, turn @ v.affine) for v in (case.labels, case.brain, *case.scans.values()))
    motions = {name: turn @ motion @ turn.T for name, motion in case.motions.items()}
    return Case(dict(zip(case.scans, scans, strict=True)), labels, brain, motions)


def hard_cases(case: Case, skull: Skull, random: np.random.Generator) -> Iterator[tuple[str, Case]]:
    head = transplant(case, skull)
    usual = degrade(head, Degradation(), random)
    yield "6 mm slices, motion, bias and noise", usual
    for name in SEQUENCES:
        yield f"{name} alone", only(usual, name)
    yield "A quarter of the brain cut off", cut(usual, random)
    yield "Lying on one side, or face down", lying(usual, rotation(0, 0, float(random.choice([90, 180, 270]))))
    turned = Degradation(slice_mm=7, turn_degrees=30, shift_mm=300)
    yield "Turned 30 degrees, 300 mm away, 7 mm slices", degrade(head, turned, random)
    rough = Degradation(slice_mm=7, slice_axes=(0, 1, 2), motion_degrees=10, motion_mm=10, bias=0.3, noise=0.08)
    yield "7 mm slices in any plane; twice the motion, bias and noise", degrade(head, rough, random)
    yield "Stripped, turned 30 degrees, 300 mm away, 7 mm slices", degrade(case, turned, random)


def bad_inputs(scans: Scans, other: Scans, random: np.random.Generator) -> Iterator[tuple[str, Scans]]:
    pairs = list(combinations(SEQUENCES, 2))
    first, second = pairs[random.integers(len(pairs))]
    yield "Two heads", {first: scans[first], second: other[second]}
    yield "One scan twice", {first: scans[first], second: scans[first]}
    for first, second in (("t1", "t1c"), ("t1", "t2"), ("t1", "flair"), ("t2", "flair")):
        yield f"{first} and {second} swapped", {first: scans[second], second: scans[first]}
    noise = np.abs(gaussian(random.standard_normal(scans[first].shape, np.float32), random.uniform(0, 3)))
    yield "Noise", {first: scans[first].with_array(noise)}


def attempt(scans: Scans, log: Callable[[str], None]) -> Prepared | None:
    try:
        return prepare(scans)
    except LevelSegError as error:
        log(str(error))
        return None


def report_real_heads(folder: Path) -> list[Skull]:
    print("| Real head | Sequences | Brain mask Dice |\n|---|---|---|")
    skulls = []
    for head, stem in HEAD_MASKS.items():
        scans, mask = read_scans(folder / head), read_mask(folder / head / f"{stem}.nii.gz")
        skulls.append(Skull.of(scans, mask))
        prepared = prepare(scans)
        print(f"| {head} | {', '.join(scans)} | {brain_dice(prepared, mask, scans[prepared.reference]):.3f} |")
        for name, scan in scans.items() if len(scans) > 1 else ():
            own_mask = read_mask(folder / head / f"{name}_brainmask.nii.gz")
            print(f"| {head} | {name} | {brain_dice(prepare({name: scan}), own_mask, scan):.3f} |")
    return skulls


def report_subsets(folders: list[Path]) -> None:
    """Every subset of every patient's own sequences, none of which may be refused."""
    subsets = [names for size in range(1, 5) for names in combinations(SEQUENCES, size)]
    refused = 0
    for folder in folders:
        scans = read_scans(folder)
        for names in subsets:
            log = partial(print, folder.name, names, flush=True)
            refused += attempt({name: scans[name] for name in names}, log) is None
    print(f"Refused {refused} of {len(folders) * len(subsets)} subsets.")


def report_simulations(folders: list[Path], count: int, skulls: list[Skull], random: np.random.Generator) -> None:
    scores: dict[str, list[tuple[float, float]]] = defaultdict(list)
    refused: Counter[str] = Counter()
    caught: dict[str, list[bool]] = defaultdict(list)
    previous: Scans = {}
    for number, index in enumerate(random.permutation(len(folders))[:count]):
        folder = folders[index]
        patient = Case.from_stripped(read_scans(folder), read_volume(folder / "seg.nii.gz"))
        cases = dict(hard_cases(patient, skulls[number % len(skulls)], random))
        for condition, case in cases.items():
            log = partial(print, folder.name, condition, flush=True)
            prepared = attempt(case.scans, log)
            refused[condition] += prepared is None
            if prepared:
                dice = brain_dice(prepared, case.brain, case.scans[prepared.reference])
                error = alignment_error_mm(prepared, case)
                scores[condition].append((dice, error))
                if dice < WRONG_DICE or error > WRONG_MM:
                    log(f"Wrong: Dice {dice:.2f}, {error:.1f} mm")
        # Stripped and simulated scans take turns, so that the two heads are of one kind half of the time.
        scans = next(iter(cases.values())).scans if number % 4 > 1 else patient.scans
        for fault, bad in bad_inputs(scans, previous or read_scans(folders[index - 1]), random):
            caught[fault].append(attempt(bad, lambda message: None) is None)
        previous = scans

    print("\n| Simulated | Refused | Wrong | Brain mask Dice, mean (least) | Alignment error in mm, mean (most) |")
    print("|---|---|---|---|---|")
    for condition, rows in scores.items():
        dices, errors = np.array(rows).T
        wrong = np.count_nonzero((dices < WRONG_DICE) | (errors > WRONG_MM))
        figures = f"{dices.mean():.3f} ({dices.min():.3f}) | {errors.mean():.1f} ({errors.max():.1f})"
        print(f"| {condition} | {refused[condition]} | {wrong} | {figures} |")
    print("\n| Bad input | Refused |\n|---|---|")
    for fault, outcomes in caught.items():
        print(f"| {fault} | {sum(outcomes)} of {len(outcomes)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heads", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--patients", type=int, default=12, help="how many patients to simulate from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--subsets", action="store_true", help="try every subset of every patient instead")
    arguments = parser.parse_args()
    folders = sorted(arguments.cases.iterdir())
    if arguments.subsets:
        report_subsets(folders)
    else:
        skulls = report_real_heads(arguments.heads)
        report_simulations(folders, arguments.patients, skulls, np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
