"""Render the tutorials' pictures from the real panels and MRML views of the demo data.

python -m Utilities.render_pictures
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from PIL import Image

from Testing.standins import application
from Testing.standins.views import SliceView, ThreeDView

IMAGES = application.CHECKOUT / "docs" / "images"
_PANEL_WIDTH, _VIEW = 400, 290


def press(panel: Any, *buttons: str) -> None:
    for button in buttons:
        getattr(panel.ui, button).click()
        application.settle(panel)


def panel_picture(panel: Any) -> np.ndarray:
    from PyQt5 import QtCore, QtGui

    for _ in range(3):  # Each nested layout learns of its new size one event later.
        QtCore.QCoreApplication.processEvents()
    panel.parent.setFixedSize(_PANEL_WIDTH, max(2 * _VIEW, panel.parent.heightForWidth(_PANEL_WIDTH)))
    image = panel.parent.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBX8888)
    pixels = np.frombuffer(image.bits().asstring(image.byteCount()), np.uint8)
    return pixels.reshape(image.height(), image.width(), 4)[..., :3]


def slice_picture(name: str, point: Sequence[float], size: int) -> np.ndarray:
    view = SliceView(name, (size, size))
    view.node.JumpSliceByOffsetting(*point)
    pixels = view.picture()
    view.close()
    return pixels


def scene_picture(view: ThreeDView, zoom: float) -> np.ndarray:
    view.look_from((1, 0.6, 0.5), zoom)
    pixels = view.picture()
    view.close()
    return pixels


def save(name: str, pixels: np.ndarray) -> None:
    Image.fromarray(pixels).save(IMAGES / name, optimize=True)


def save_window(name: str, panel: Any, point: Sequence[float], zoom: float) -> None:
    """The panel beside Slicer's four-up layout."""
    left = panel_picture(panel)
    size = len(left) // 2
    red, green, yellow = (slice_picture(view, point, size) for view in ("Red", "Green", "Yellow"))
    views = np.vstack([np.hstack([red, scene_picture(ThreeDView((size, size)), zoom)]), np.hstack([green, yellow])])
    save(name, np.hstack([left[: 2 * size], views]))


def boxes() -> None:

    from LevelSegLib.rois import placed

    panel = application.open_panel("LevelSetsOfProbabilities")
    press(panel, "demoButton")
    point = placed(panel.output)[0].GetCenterWorld()
    drawn = slice_picture("Red", point, _VIEW)
    press(panel, "applyButton", "surfaceButton")
    found = slice_picture("Red", point, _VIEW)
    save_window("slicer-boxes.png", panel, point, 1.3)
    press(panel, "probabilityButton")
    panel.output.SetDisplayVisibility(False)
    save("slicer-boxes-steps.png", np.hstack([drawn, slice_picture("Red", point, _VIEW), found]))
    application.close_panel(panel)


def tumor() -> None:
    panel = application.open_panel("TumorVariational")
    press(panel, "demoButton", "applyButton", "surfaceButton")
    point = panel.outcome.found.details["lesions"][0]["centre_ras"]
    save_window("slicer-tumor.png", panel, point, 1.2)
    pictures = []
    for button in ("maskButton", "atlasButton"):
        press(panel, button)
        pictures.append(slice_picture("Red", point, _VIEW))
        press(panel, button)
    view = ThreeDView((_VIEW + 110, _VIEW))
    press(panel, "compareButton")
    save("slicer-tumor-checks.png", np.hstack([*pictures, scene_picture(view, 0.9)]))
    application.close_panel(panel)


if __name__ == "__main__":
    application.start()
    boxes()
    slicer.mrmlScene.Clear(False)
    tumor()
