"""Liu and Yu's loop, for every preset: estimate probabilities, move the level set, and train again on the result."""

from dataclasses import dataclass, replace

import numpy as np

from levelseg.boxes.evidence import Estimate, Evidence
from levelseg.kernels.components import keep_touching
from levelseg.kernels.levelset import Forces, classifier_energy, edge_energy, evolve
from levelseg.marks import BINDING, Marks
from levelseg.progress import Progress, Step, portion
from levelseg.settings.boxes import BoxSettings
from levelseg.volume import Volume

_ESTIMATING_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Pass:
    """`estimate` holds the level set's posterior, and `lesson` what the next pass trains on.

    `expected_dice` is what the evidence thinks of the result.
    """

    estimate: Estimate
    lesson: Estimate
    classifier_energy: float
    edge_energy: float
    expected_dice: float


def run_pass(
    evidence: Evidence,
    marks: Marks,
    label: int,
    previous: Estimate | None,
    settings: BoxSettings,
    progress: Progress,
) -> Pass:
    estimate = evidence.estimate(marks, previous, portion(progress, 0, _ESTIMATING_SHARE))
    grid, field = estimate.grid_in(marks.grid), estimate.edge_field()
    forces = Forces(settings.classifier_weight, settings.edge_weight, settings.curvature_weight)
    moving = portion(progress, _ESTIMATING_SHARE, 1)
    value = np.min_scalar_type(label).type(label)
    posterior = evolve(
        estimate.probability,
        grid.spacing,
        forces if settings.preset == "paper" else replace(forces, smoothing=0),
        edge_field=field,
        pinned=estimate.painted * (np.abs(estimate.painted) == BINDING),
        tolerance=0.005 if settings.preset == "paper" else 0.02,
        on_step=lambda done, mask: moving(
            Step(done, f"Moving the surface of {marks.name}", lambda: Volume(mask() * value, grid.affine))
        ),
    ).probability
    energies = (
        classifier_energy(posterior, estimate.probability, grid.spacing),
        edge_energy(posterior, field, grid.spacing),
    )
    whole = replace(estimate, probability=posterior)
    kept = drop_detached(whole) if settings.reach == "attached" else whole
    inside = kept.probability > 0.5
    agreed, expected = (float(estimate.probability.sum(where=where, dtype=float)) for where in (inside, True))
    # The paper's classifier has only looks to go by, so a detached twin taught as background would blind it.
    lesson = whole if settings.preset == "paper" else kept
    return Pass(kept, lesson, *energies, 2 * agreed / max(expected + inside.sum(), 1))


def drop_detached(estimate: Estimate) -> Estimate:
    """Clear the pieces that touch none of the segment's marks."""
    inside = estimate.probability > 0.5
    attached = keep_touching(inside, estimate.painted > 0, diagonal=True)
    return replace(estimate, probability=estimate.probability * (attached == inside))
