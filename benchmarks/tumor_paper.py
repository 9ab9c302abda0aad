"""The two findings of Cobzas et al., leave-one-out on nine patients: `python -m benchmarks.tumor_paper PATIENTS WORK`.

The patients are every sixth in sorted order, with the paper's T1, T1c and T2.
"""

import numpy as np

from benchmarks.tumor import Folds, parser_for, read_ranks, score
from levelseg.progress import silent
from levelseg.settings.tumor import STATISTICS, TrainSettings
from levelseg.tumor.outline import Outliner
from levelseg.tumor.scores import mean_scores
from levelseg.tumor.train import trainer


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    folds = Folds(arguments.patients, arguments.work, "paper")
    folders = folds.folders[::6][:9]
    cases, truths = folds.prepared(folders, ("t1", "t1c", "t2")), [read_ranks(folder) for folder in folders]
    for features in ("all", "raw"):
        fit = trainer(cases, TrainSettings(preset="paper", features=features))
        models = [fit([other for other in cases if other != case], silent) for case in cases]
        for statistics in STATISTICS:
            rows = [
                score(Outliner(case.study(2), model, statistics), truth)
                for case, model, truth in zip(cases, models, truths, strict=True)
            ]
            means, jaccards = mean_scores(rows), np.round([row["jaccard"] for row in rows], 2)
            shown = ", ".join(
                f"{k} {means.get(k, np.nan):.2f}" for k in ("jaccard", "hausdorff_mm", "mean_distance_mm")
            )
            print(f"{features} features, {statistics}: {shown}, empty {sum(r['hausdorff_mm'] is None for r in rows)}")
            print("  Jaccard by patient:", *jaccards, flush=True)


if __name__ == "__main__":
    main()
