"""How boxes mend the whole tumour: `python -m benchmarks.tumor_corrections PATIENTS WORK`.

Each round draws one cube at the deepest point of the errors, as wide as the error is there. It uses the fold models
of `benchmarks.tumor`.
"""

from functools import partial

import numpy as np

from benchmarks.tumor import Folds, Row, parser_for
from levelseg.box import Box
from levelseg.kernels.distance import distance_to
from levelseg.tumor.outline import Outliner, draw_labels
from levelseg.volume import Volume

ROUNDS = 3


def corrective_box(found: np.ndarray, truth: Volume) -> Box:
    real = truth.array > 0
    depths = {"tumour": distance_to(found | ~real, 1), "background": distance_to(real | ~found, 1)}
    name = max(depths, key=lambda kind: depths[kind].max())
    centre = truth.grid.to_world(np.unravel_index(depths[name].argmax(), truth.shape))
    return Box(name, centre, np.full(3, 1.5 * depths[name].max()))


def mend(outliner: Outliner, truth: Volume) -> list[float]:
    """Dice before any box, and after each."""
    boxes: list[Box] = []
    dices, real = [], truth.array > 0
    for _ in range(ROUNDS + 1):
        found = draw_labels(outliner.outline(boxes)[1], truth.grid, boxes).array > 0
        dices.append(float(2 * (found & real).sum() / (found.sum() + real.sum())))
        boxes.append(corrective_box(found, truth))
    return dices


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    folds = Folds(arguments.patients, arguments.work)

    def compute(patient: int) -> Row:
        case = folds.cases[patient]
        return {"dices": mend(Outliner(case.study(1), folds.model(patient), "logistic"), case.truth()[0])}

    patients = range(0, len(folds.cases), 3)
    dices = np.array([folds.kept(f"boxes-{folds.cases[n].name}", partial(compute, n))["dices"] for n in patients])
    steps = np.diff(dices)
    print(f"{len(dices)} patients; mean Dice after 0 to {ROUNDS} boxes:", *np.round(dices.mean(axis=0), 3))
    print(f"Of {steps.size} boxes, {(steps < -0.001).sum()} lowered Dice by over 0.001; worst: {steps.min():+.3f}")


if __name__ == "__main__":
    main()
