"""Slicer's entry point for Level Sets of Probabilities."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the shared packages lie beside this file. In a source checkout they lie one folder up.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "LevelSegLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

from LevelSetsOfProbabilitiesLib.logic import LevelSetsOfProbabilitiesLogic  # noqa: E402
from LevelSetsOfProbabilitiesLib.selftest import LevelSetsOfProbabilitiesTest  # noqa: E402
from LevelSetsOfProbabilitiesLib.widget import LevelSetsOfProbabilitiesWidget  # noqa: E402

__all__ = [
    "LevelSetsOfProbabilities",
    "LevelSetsOfProbabilitiesLogic",
    "LevelSetsOfProbabilitiesTest",
    "LevelSetsOfProbabilitiesWidget",
]


class LevelSetsOfProbabilities(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Level Sets of Probabilities")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Colors", "Markups", "Plots", "Segmentations"]
        parent.contributors = ["The LevelSeg contributors"]
        parent.helpText = _(
            "Segments an organ, or in a tensor volume a fibre bundle, from a few boxes. Draw boxes inside it (key 1) "
            "and around it (key 2), and press Apply. Where the result is wrong, add a box."
        )
        parent.acknowledgementText = _(
            "After Liu and Yu, Medical Volume Segmentation based on Level Sets of Probabilities. "
            "The demo shows the ICBM152 atlas of the McConnell Brain Imaging Centre, McGill University."
        )
