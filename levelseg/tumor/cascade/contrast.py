"""Each sequence in units of the patient's own healthy tissue."""

from dataclasses import dataclass

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.tumor.belief import Belief
from levelseg.tumor.study import WHOLE, Study

LAYERS = ("gm", "wm", "csf", "t1", "t2")
_SPARSE = np.s_[::2, ::2, ::2]
_MIN_VOXELS = 100
_MIN_SPREAD = 0.01
_MAX_SPREADS = 20


@dataclass(frozen=True)
class Contrast:
    """The median and spread of healthy tissue, and the regression of its scores on the atlas's `LAYERS`."""

    centre: float
    spread: float
    slopes: np.ndarray
    offset: float

    def scores(self, scan: np.ndarray) -> np.ndarray:
        """Spreads from the centre; zero where the scan shows nothing."""
        scores = scan - np.float32(self.centre)
        scores *= np.float32(1 / self.spread)
        scores *= scan > 0
        return scores.clip(-_MAX_SPREADS, _MAX_SPREADS, out=scores)


def measure_contrasts(study: Study, belief: Belief | None) -> dict[str, Contrast]:
    """From a study of 2 mm, leaving out what `belief` takes for tumour."""
    layers = np.stack([study.atlas[name].array[_SPARSE] for name in LAYERS])
    healthy = study.atlas["depth"].array[_SPARSE] > 3
    if belief:
        healthy &= resample(belief.region(WHOLE), study.grid.crop(_SPARSE), antialias=False).array < 0.3
    contrasts = {}
    for name, scan in study.sequences.items():
        used = healthy & (scan[_SPARSE] > 0)
        values, terms = scan[_SPARSE][used], layers[:, used].astype(float)
        tissue = values[terms[LAYERS.index("csf")] < 0.25]
        if tissue.size < _MIN_VOXELS:
            contrasts[name] = Contrast(1.0, 0.1, np.zeros(len(LAYERS), np.float32), 0.0)
            continue
        low, centre, high = np.quantile(tissue, [0.16, 0.5, 0.84]).tolist()
        spread = max((high - low) / 2, _MIN_SPREAD)
        scores, middle = ((values - centre) / spread).clip(-6, 6), terms.mean(axis=1)
        terms -= middle[:, None]
        products = np.einsum("an,bn->ab", terms, terms) + 1e-3 * len(scores) * np.eye(len(LAYERS))
        slopes = np.linalg.solve(products, np.einsum("an,n->a", terms, scores))
        contrasts[name] = Contrast(centre, spread, slopes.astype(np.float32), float(scores.mean() - slopes @ middle))
    return contrasts
