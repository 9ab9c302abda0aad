"""Settings of tumour segmentation and of training."""

from dataclasses import dataclass

from levelseg.settings.base import Settings, option

SHIPPED_MODEL_NOTE = (
    "The shipped model knows adult gliomas before surgery only. LevelSeg is research software, not a medical device."
)
STATISTICS = ("logistic", "gaussian", "diagonal")
_STATISTICS_HELP = "The paper preset's region model: logistic, or Gaussian with full or diagonal covariance."


@dataclass(frozen=True)
class TumorSettings(Settings):
    """`preset` chooses the shipped model. A model file carries its own preset."""

    statistics: str = option(str, "logistic", _STATISTICS_HELP, choices=STATISTICS)
    smoothing: float = option(
        float, 1.0, "How strongly the surface is smoothed, as a multiple of the preset's weight.", range=(0, 20)
    )


@dataclass(frozen=True)
class TrainSettings(Settings):
    folds: int = option(int, 0, "Also score this many folds, each on cases left out; 0 for none.", range=(0, 100))
    leave_one_out: bool = option(bool, False, "Also score each case with a model trained on all the others.")
    statistics: str = option(str, "logistic", f"{_STATISTICS_HELP} Folds are scored with it.", choices=STATISTICS)
    features: str = option(
        str, "all", "The paper preset's features: all, or the intensities alone.", choices=("all", "raw")
    )
    copies: int = option(int, 4, "Altered copies of each case that each default stage learns from.", range=(1, 50))
