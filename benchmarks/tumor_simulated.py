"""Unseen patients in a skull, with thick slices: `python -m benchmarks.tumor_simulated PATIENTS WORK HEADS`.

It uses the fold models of `benchmarks.tumor`, and ends with the shipped model on the real heads in HEADS.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.preprocessing import HEAD_MASKS, read_mask, read_scans
from benchmarks.tumor import Folds, Row, parser_for, read_ranks, score, summarise
from levelseg.io.images import read_volume, write_volume
from levelseg.io.names import SEQUENCES
from levelseg.kernels.resample import resample
from levelseg.tumor.outline import Outliner, draw_labels
from levelseg.tumor.scores import score_labels
from levelseg.tumor.session import segment_tumor
from levelseg.tumor.simulate import Case, Degradation, Skull, degrade, transplant

CONDITIONS = {SEQUENCES: 6.0, ("t1c", "flair"): 6.5}
"""Slice thickness by the sequences given."""


def simulate(folds: Folds, patient: int, skull: Callable[[], Skull]) -> list[Path]:
    """A case folder for each condition."""
    source = folds.folders[patient]
    folders = [folds.work / "simulated" / f"{source.name}-{'+'.join(given)}" for given in CONDITIONS]
    if not (folders[-1] / "seg.nii.gz").exists():
        head = transplant(Case.from_stripped(read_scans(source), read_volume(source / "seg.nii.gz")), skull())
        for folder, (given, slice_mm) in zip(folders, CONDITIONS.items(), strict=True):
            chosen = replace(head, scans={name: head.scans[name] for name in given})
            case = degrade(chosen, Degradation(slice_mm=slice_mm), np.random.default_rng(patient))
            folder.mkdir(parents=True, exist_ok=True)
            for name, volume in {**case.scans, "seg": case.labels}.items():
                write_volume(folder / f"{name}.nii.gz", volume)
    return folders


def score_simulated(folds: Folds, patient: int, folder: Path, given: Sequence[str]) -> Row:
    """At 1 mm and, as `whole_on_slices`, on the thick slices of T1c, where a result lies by default."""
    outliner = Outliner(folds.prepared([folder], given)[0].study(1), folds.model(patient), "logistic")
    ranks, slices = read_ranks(folder), read_volume(folder / "t1c.nii.gz").grid
    thick = resample(ranks.with_array(ranks.array > 0), slices)
    on_slices = score_labels(draw_labels(outliner.outline()[1], slices), thick.with_array(thick.array > 0.5), False)
    return {"case": folder.name, "whole_on_slices": on_slices["whole"]} | score(outliner, ranks)


def show_real_heads(heads: Path) -> None:
    for folder in sorted(heads.iterdir()):
        result = segment_tumor(read_scans(folder))
        print(f"{folder.name}: {result.details['whole_ml']:.1f} mL in {result.details['lesion_count']} lesion(s)")
        if (path := folder / "hdglio_prediction.nii.gz").exists():
            other = resample(read_mask(path), result.labels.grid, nearest=True)
            print(f"  Dice with HD-GLIO's tumour: {score_labels(result.labels, other, False)['whole']:.3f}")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("heads", type=Path)
    parser.add_argument("--every", type=int, default=3, help="take every nth patient")
    arguments = parser.parse_args()
    folds = Folds(arguments.patients, arguments.work)

    @cache
    def skull(name: str) -> Skull:
        folder = arguments.heads / name
        return Skull.of(read_scans(folder), read_mask(folder / f"{HEAD_MASKS[name]}.nii.gz"))

    chosen = range(0, len(folds.cases), arguments.every)
    hosts = [partial(skull, list(HEAD_MASKS)[number % len(HEAD_MASKS)]) for number in range(len(chosen))]
    cases = [simulate(folds, patient, host) for patient, host in zip(chosen, hosts, strict=True)]
    for (given, slice_mm), folders in zip(CONDITIONS.items(), zip(*cases, strict=True), strict=True):
        summarise(f"{' '.join(given)}, as labelled", [folds.scores(patient, [given])[0] for patient in chosen])
        rows = [
            folds.kept(f"simulated-{folder.name}", partial(score_simulated, folds, patient, folder, given))
            for patient, folder in zip(chosen, folders, strict=True)
        ]
        summarise(f"{' '.join(given)}, simulated with the skull on and {slice_mm} mm slices", rows)
    show_real_heads(arguments.heads)


if __name__ == "__main__":
    main()
