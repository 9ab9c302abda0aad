"""The longest stall of the panel's event loop during runs on one task. The goal is 0.2 s at most.

    python -m benchmarks.panel_stall DATA/boxes [--only chaos_ct]

The real panel runs on PyQt5 and the slicer-core wheel. No view is drawn, so rendering is not counted.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.box_tasks import box_tasks
from benchmarks.slicer_scene import headless_slicer
from Testing.standins import application


def stalls(panel: Any, action: Callable[[], object]) -> str:
    """The longest gap between the ticks of a 5 ms timer, from an action until the panel is idle again."""
    from PyQt5 import QtCore

    ticks: list[tuple[float, float]] = []

    def tick() -> None:
        ticks.append((time.perf_counter(), time.thread_time()))

    timer = QtCore.QTimer()
    timer.timeout.connect(tick)
    timer.start(5)
    tick()
    action()
    application.settle(panel)
    tick()
    timer.stop()
    if panel.outcome is None:
        raise SystemExit(f"There is no result: {panel.ui.statusLabel.text}")
    wall, busy = np.diff(ticks, axis=0).max(axis=0)
    return f"longest stall {wall:.3f} s ({busy:.3f} s of CPU) in {ticks[-1][0] - ticks[0][0]:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="chaos_ct", help="a pattern for the case folder")
    arguments = parser.parse_args()
    task, scene = next(box_tasks(arguments.data, arguments.only)), headless_slicer()
    panel = application.open_panel("LevelSetsOfProbabilities")
    ui = panel.ui
    ui.volumeSelector.setCurrentNode(scene.add_volume(task.image))
    roi = scene.add_boxes(panel.ensure_output(), task.boxes)[0]
    application.settle(panel)

    def move(*switches: Any) -> None:
        for switch in switches:
            switch.click()
        roi.SetCenter(np.add(roi.GetCenter(), 2))

    actions: dict[str, Callable[[], object]] = {
        "first Apply, with the worker starting": ui.applyButton.click,
        "a box moved in live mode": lambda: move(ui.liveCheckBox),
        "showing the probability": ui.probabilityButton.click,
        "a box moved, watching it evolve": lambda: move(ui.watchCheckBox),
        "showing it in 3D": ui.surfaceButton.click,
        "a box moved, with all of these on": move,
        "undo": ui.undoButton.click,
    }
    for title, action in actions.items():
        print(f"{title:40}{stalls(panel, action)}", flush=True)
    application.close_panel(panel)


if __name__ == "__main__":
    main()
