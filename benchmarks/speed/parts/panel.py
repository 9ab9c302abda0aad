"""The longest stall of the box panel's event loop. The real panel runs on PyQt5, but no view is drawn."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.speed import inputs
from benchmarks.speed.bench import Bench
from benchmarks.speed.child import Figures
from benchmarks.speed.jobs import Job
from benchmarks.speed.scene import headless_slicer
from benchmarks.speed.tables import Row, rounded

_TICK_MS = 5


def rows(bench: Bench) -> Iterator[Row]:
    job = inputs.liver_job(bench)
    stalls = bench.measure(job.title, panel_stalls, job)["stalls"]
    notes = "; ".join(f"{action} {rounded(seconds)}" for action, seconds in stalls.items())
    yield Row("Longest stall of the panel, 512 x 512 x 78", "Slicer panel", max(stalls.values()), None, notes, "0.2 s")


def panel_stalls(job: Job) -> Figures:
    from Testing.standins import application

    scene, panel = headless_slicer(), application.open_panel("LevelSetsOfProbabilities")
    ui = panel.ui
    ui.volumeSelector.setCurrentNode(scene.add_volume(job.read()))
    roi = scene.add_boxes(panel.ensure_output(), job.boxes()[0])[0]
    application.settle(panel)

    def move(*switches: Any) -> None:
        for switch in switches:
            switch.click()
        roi.SetCenter(np.add(roi.GetCenter(), 2))

    actions: dict[str, Callable[[], object]] = {
        "first Apply": ui.applyButton.click,
        "a box moved in live mode": lambda: move(ui.liveCheckBox),
        "showing the probability": ui.probabilityButton.click,
        "watching it evolve": lambda: move(ui.watchCheckBox),
        "showing it in 3D": ui.surfaceButton.click,
        "a box moved with all of these on": move,
        "undo": ui.undoButton.click,
    }
    stalls = {title: _longest_stall(panel, action) for title, action in actions.items()}
    application.close_panel(panel)
    return {"stalls": stalls}


def _longest_stall(panel: Any, action: Callable[[], object]) -> float:
    """The longest gap between a timer's ticks, from an action until the panel is idle again."""
    from PyQt5 import QtCore

    from Testing.standins import application

    ticks, timer = [time.perf_counter()], QtCore.QTimer()
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(_TICK_MS)
    action()
    application.settle(panel)
    timer.stop()
    if panel.outcome is None:
        raise RuntimeError(f"There is no result: {panel.ui.statusLabel.text}")
    return float(np.diff([*ticks, time.perf_counter()]).max())
