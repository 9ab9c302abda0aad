"""Learn a tumour model from labelled cases, and score it on cases left out."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from levelseg.errors import LevelSegError
from levelseg.io.cases import TumorCase, find_case
from levelseg.io.images import source_files
from levelseg.io.names import SEQUENCES
from levelseg.io.outputs import check_outputs
from levelseg.progress import Progress, Step, portion, silent
from levelseg.settings.tumor import TrainSettings
from levelseg.tumor.cascade.fit import fit_cascade
from levelseg.tumor.cases import Case, cache_case
from levelseg.tumor.model import TumorModel, write_tumor_model
from levelseg.tumor.outline import Outliner, draw_labels
from levelseg.tumor.paper import fit_statistics, sample_case
from levelseg.tumor.scores import mean_scores, score_labels

MAX_CASES = 10_000
_PAPER_VOXELS, _PAPER_VOXELS_PER_CASE = 200_000, 10_000
_DEFAULTS = TrainSettings()

Trainer = Callable[[Sequence[Case], Progress], TumorModel]


def train(
    cases: Sequence[str | Path],
    output: str | Path,
    settings: TrainSettings = _DEFAULTS,
    progress: Progress = silent,
    sequences: Sequence[str] | None = None,
    cache: str | Path | None = None,
) -> dict[str, Any]:
    """Write a model trained on all case folders, and return a summary with the scores that `settings` asks for.

    `sequences` are by default those that every case has. `cache` is a folder that keeps the prepared cases for later
    runs; without it they go to a private temporary folder, which is removed.
    """
    folders = [Path(case) for case in cases]
    folds = len(folders) if settings.leave_one_out else settings.folds
    _check_request(folders, folds, settings)
    found = [find_case(folder) for folder in folders]
    chosen = _choose_sequences(folders, found, sequences)
    sources = [source for case in found for source in (case.seg, *case.scans.values()) if source]
    check_outputs([(output, None)], [file for source in sources for file in source_files(source)])

    with cache_folder(cache) as store:
        cached = cache_cases(folders, chosen, settings.preset, store, portion(progress, 0, 0.3))
        fit = trainer(cached, settings, portion(progress, 0.3, 0.35))
        rounds = [portion(portion(progress, 0.35, 1), n / (folds + 1), (n + 1) / (folds + 1)) for n in range(folds + 1)]
        scores = []
        for fold in range(folds):
            tested = cached[fold::folds]
            model = fit([case for case in cached if case not in tested], portion(rounds[fold], 0, 0.9))
            for number, case in enumerate(tested):
                rounds[fold](Step(0.9 + 0.1 * number / len(tested), f"Scoring fold {fold + 1} of {folds}"))
                scores.append({"case": case.name, "fold": fold + 1} | _score(case, model, settings.statistics))
        model = fit(cached, rounds[-1])
    write_tumor_model(Path(output), model)
    notes = [f"{folder.name}: {note}" for folder, case in zip(folders, found, strict=True) for note in case.notes]
    summary = {"cases": len(cached), "preset": model.preset, "sequences": list(chosen), "parts": model.divides}
    return summary | {"notes": notes, "scores": scores, "mean": mean_scores(scores)}


@contextmanager
def cache_folder(cache: str | Path | None) -> Iterator[Path]:
    """Prepared cases are patient data, so a folder made here is for its owner alone."""
    if cache is None:
        with tempfile.TemporaryDirectory(prefix="levelseg-") as folder:
            yield Path(folder)
        return
    store = Path(cache, "levelseg-cases")
    try:
        store.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LevelSegError(f"Cannot use '{cache}' as a cache: {error.strerror}. Choose another folder.") from error
    yield store


def cache_cases(
    folders: Sequence[Path], sequences: Sequence[str], preset: str, store: Path, progress: Progress
) -> list[Case]:
    cached = []
    for number, folder in enumerate(folders):
        share = portion(progress, number / len(folders), (number + 1) / len(folders))
        try:
            told = _saying(share, f"Preparing case {number + 1} of {len(folders)}")
            cached.append(cache_case(folder.resolve().name, find_case(folder), sequences, preset, store, told))
        except LevelSegError as error:
            raise LevelSegError(f"Case '{folder}': {error}") from error
    return cached


def trainer(cases: Sequence[Case], settings: TrainSettings, progress: Progress = silent) -> Trainer:
    """A function that trains on any of `cases`. Features that do not depend on the choice are computed once."""
    sequences, raw = cases[0].sequences, settings.features == "raw"
    samples, divided, tumours = {}, set(), 0
    for number, case in enumerate(cases):
        progress(Step(number / len(cases), "Computing features"))
        ranks, has_parts = case.truth()
        tumours += bool(ranks.array.any())
        divided |= {case} if has_parts else set()
        if settings.preset == "paper":
            samples[case] = sample_case(case, min(_PAPER_VOXELS // len(cases), _PAPER_VOXELS_PER_CASE), raw)
    if not tumours:
        raise LevelSegError("No case has a labelled tumour. Check the seg files.")

    def fit(chosen: Sequence[Case], progress: Progress) -> TumorModel:
        if settings.preset == "paper":
            statistics = fit_statistics([samples[case] for case in chosen], sequences, raw, progress)
            return TumorModel(statistics, sequences, False, len(chosen))
        cascade = fit_cascade(chosen, settings.copies, progress)
        return TumorModel(cascade, sequences, not divided.isdisjoint(chosen), len(chosen))

    return fit


def _saying(progress: Progress, message: str) -> Progress:
    return lambda step: progress(replace(step, message=message))


def _check_request(folders: Sequence[Path], folds: int, settings: TrainSettings) -> None:
    if not 1 <= len(folders) <= MAX_CASES:
        raise LevelSegError(f"Training takes 1 to {MAX_CASES:,} case folders, not {len(folders):,}.")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise LevelSegError("A case folder is given twice, which would spoil the scores. Give each once.")
    if settings.leave_one_out and settings.folds:
        raise LevelSegError("Both folds and leave-one-out are asked for. Choose one.")
    if folds == 1 or folds > len(folders):
        raise LevelSegError(f"Cannot score {len(folders)} case(s) in {folds} fold(s). Use from 2 folds to one a case.")
    if settings.preset != "paper" and (settings.statistics, settings.features) != ("logistic", "all"):
        raise LevelSegError("The choice of statistics and features belongs to the paper preset. Choose that too.")


def _choose_sequences(
    folders: Sequence[Path], found: Sequence[TumorCase], asked: Sequence[str] | None
) -> tuple[str, ...]:
    if unknown := set(asked or ()) - set(SEQUENCES):
        raise LevelSegError(f"There is no sequence '{min(unknown)}'. Choose from {', '.join(SEQUENCES)}.")
    for folder, case in zip(folders, found, strict=True):
        if case.seg is None:
            raise LevelSegError(f"Case '{folder}' has no labels. Put a file named seg there.")
        if missing := [name for name in asked or () if name not in case.scans]:
            raise LevelSegError(f"Case '{folder}' has no {missing[0]}. Add it, or train on fewer sequences.")
    chosen = tuple(n for n in SEQUENCES if (n in asked if asked else all(n in case.scans for case in found)))
    if not chosen:
        raise LevelSegError("The cases have no sequence in common. Leave out those that differ.")
    return chosen


def _score(case: Case, model: TumorModel, statistics: str) -> dict[str, float | None]:
    outliner = Outliner(case.study(2 if model.preset == "paper" else 1), model, statistics)
    ranks, divided = case.truth()
    return score_labels(draw_labels(outliner.outline()[1], ranks.grid), ranks, divided and outliner.regions > 1)
