"""Cross-validate a tumour model: `python -m benchmarks.tumor PATIENTS WORK [--preset paper] [--all-subsets]`.

Fold n tests every fourth patient, in sorted order, from the nth. WORK keeps the prepared cases, the fold models and
the scores, so a run that is stopped goes on where it was. Empty it after changing the code.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from levelseg.io.names import SEQUENCES
from levelseg.io.segmentations import read_segmentation
from levelseg.kernels.components import label_components
from levelseg.kernels.resample import resample
from levelseg.progress import silent
from levelseg.settings.base import PRESETS
from levelseg.settings.tumor import TrainSettings
from levelseg.tumor.cases import Case, ranks_of
from levelseg.tumor.model import TumorModel, read_tumor_model, write_tumor_model
from levelseg.tumor.outline import Outliner, draw_labels, window_over
from levelseg.tumor.scores import mean_scores, score_labels
from levelseg.tumor.study import REGIONS, WHOLE, subsets
from levelseg.tumor.train import cache_cases, cache_folder, trainer
from levelseg.volume import Volume

FOLDS = 4
MAIN_SETS = (SEQUENCES, ("t1", "t1c", "t2"))
LESION_ML = 0.25
"""Smaller pieces are not counted as lesions, missed or invented."""
BINS = 10

Row = dict[str, Any]


@dataclass
class Folds:
    patients: Path
    work: Path
    preset: str = "default"

    @cached_property
    def folders(self) -> list[Path]:
        return sorted(seg.parent for seg in self.patients.glob("*/seg.nii.gz"))

    @cached_property
    def cases(self) -> list[Case]:
        return self.prepared(self.folders, SEQUENCES)

    def prepared(self, folders: Sequence[Path], sequences: Sequence[str]) -> list[Case]:
        with cache_folder(self.work) as store:
            return cache_cases(folders, sequences, self.preset, store, silent)

    @cached_property
    def _trainer(self) -> Callable[..., TumorModel]:
        return trainer(self.cases, TrainSettings(preset=self.preset))

    def model(self, patient: int) -> TumorModel:
        """The model that never saw the patient with this number."""
        fold = patient % FOLDS
        path = self.work / f"{self.preset}-{fold}.model"
        if not path.exists():
            others = [case for number, case in enumerate(self.cases) if number % FOLDS != fold]
            write_tumor_model(path, self._trainer(others, silent))
        return read_tumor_model(path)

    def kept(self, name: str, compute: Callable[[], Row]) -> Row:
        path = self.work / "scores" / f"{self.preset}-{name}.json"
        if not path.exists():
            row = compute()
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(row), encoding="utf-8")
        return dict(json.loads(path.read_text(encoding="utf-8")))

    def scores(self, patient: int, sets: Sequence[Sequence[str]]) -> list[Row]:
        case, ranks = self.cases[patient], cache(partial(read_ranks, self.folders[patient]))

        def compute(given: Sequence[str]) -> Row:
            study = case.study(2 if self.preset == "paper" else 1, given)
            return {"case": case.name} | score(Outliner(study, self.model(patient), "logistic"), ranks())

        return [self.kept(f"{case.name}-{'+'.join(given)}", partial(compute, given)) for given in sets]


def read_ranks(folder: Path) -> Volume:
    return ranks_of(read_segmentation(folder / "seg.nii.gz"))[0]


def score(outliner: Outliner, truth: Volume) -> Row:
    """On the reference's own voxels. `bins` holds the count, summed probability and true count of each tenth."""
    belief, surfaces = outliner.outline()
    ranks = truth.crop(window_over(outliner.study.grid, truth.grid))
    assert np.count_nonzero(ranks.array) > 0.99 * np.count_nonzero(truth.array)
    labels = draw_labels(surfaces, ranks.grid)
    probability = resample(belief.region(WHOLE), ranks.grid).array
    judged = (probability > 0.02) | (ranks.array > 0)
    tenth = np.minimum(probability[judged] * BINS, BINS - 1).astype(int)
    bins = [
        np.bincount(tenth, weights, BINS).tolist() for weights in (None, probability[judged], ranks.array[judged] > 0)
    ]
    (real, missed), (_, invented) = (
        _untouched(a.array > 0, b.array > 0) for a, b in ((ranks, labels), (labels, ranks))
    )
    counts = {"lesions": real, "missed": missed, "invented": invented, "bins": bins}
    return score_labels(labels, ranks, outliner.regions > 1) | counts


def _untouched(mask: np.ndarray, other: np.ndarray) -> tuple[int, int]:
    """The lesions in a mask of 1 mm, and how many of them share no voxel with the other mask."""
    pieces, sizes = label_components(mask, diagonal=True)
    counted = set(np.flatnonzero(sizes >= 1000 * LESION_ML).tolist())
    return len(counted), len(counted - set(np.unique(pieces[other & mask]).tolist()))


def summarise(title: str, rows: Sequence[Row]) -> None:
    means = mean_scores(rows)
    print(f"\n{title}, {len(rows)} patients")
    for key, mean in means.items():
        values = [row[key] for row in rows if row[key] is not None]
        print(f"  {key:18} mean {mean:7.3f}  median {np.median(values):7.3f}  of {len(values)}")
    for region in (region for region in REGIONS if region in means):
        worst = sorted(rows, key=lambda row: row[region])[:4]
        print(f"  worst {region}:", ", ".join(f"{row['case']} {row[region]:.2f}" for row in worst))
    print(" ", ", ".join(f"{key} {sum(row[key] for row in rows)}" for key in ("lesions", "missed", "invented")))
    counts, expected, true = np.sum([row["bins"] for row in rows], axis=0)
    print(f"  calibration error {np.abs(expected - true).sum() / counts.sum():.3f}; said and true by tenth:")
    print("   ", " ".join(f"{e / n:.2f}/{t / n:.2f}" for n, e, t in zip(counts, expected, true, strict=True) if n))


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patients", type=Path)
    parser.add_argument("work", type=Path)
    return parser


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="default")
    parser.add_argument("--all-subsets", action="store_true")
    arguments = parser.parse_args()
    folds = Folds(arguments.patients, arguments.work, arguments.preset)
    sets = subsets(SEQUENCES) if arguments.all_subsets else MAIN_SETS
    order = sorted(range(len(folds.cases)), key=lambda patient: patient % FOLDS)
    for given, rows in zip(sets, zip(*(folds.scores(patient, sets) for patient in order), strict=True), strict=True):
        summarise(" ".join(given), rows)


if __name__ == "__main__":
    main()
