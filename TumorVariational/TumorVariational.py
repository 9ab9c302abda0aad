"""Slicer's entry point for Tumor Variational."""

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

from TumorVariationalLib.logic import TumorVariationalLogic  # noqa: E402
from TumorVariationalLib.selftest import TumorVariationalTest  # noqa: E402
from TumorVariationalLib.widget import TumorVariationalWidget  # noqa: E402

__all__ = ["TumorVariational", "TumorVariationalLogic", "TumorVariationalTest", "TumorVariationalWidget"]


class TumorVariational(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Tumor Variational")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Colors", "Markups", "Plots", "Segmentations"]
        parent.contributors = ["The LevelSeg contributors"]
        parent.helpText = _(
            "Segments a brain tumour from any of T1, T1c, T2 and FLAIR, as the scanner wrote them. "
            "Choose the sequences and press Apply. This is research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "After Cobzas et al., 3D Variational Brain Tumor Segmentation using a High Dimensional Feature Set. "
            "It uses the ICBM152 atlas of the McConnell Brain Imaging Centre, McGill University."
        )
