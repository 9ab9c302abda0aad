"""The stages of training, each of which goes on where it stopped."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from levelseg.boxes.weigher import KIND, Weigher
from levelseg.io.models import write_model
from training.boxes.fields import Random
from training.boxes.fitting import Network, fit
from training.boxes.real import Structure, atlas_structures, case_structures, glioma_structures
from training.boxes.samples import make_samples
from training.boxes.scenes import Scene
from training.boxes.synthetic import synthetic_scenes

FOLDS = (
    [
        "totalseg_ct",
        "atrium_06sr",
        "brats_0003",
        "cord_t1",
        "headneck_001",
        "hippocampus_001",
        "sarcomamr_002",
        "sarcomapet_002",
    ],
    [
        "totalseg_mr",
        "frog",
        "chaos_ct",
        "acdc_001",
        "brain_t1",
        "lungtumour_ibsi",
        "prostate_x0000",
        "radiomics_brain1",
        "sarcomact_001",
        "spine_ct",
    ],
)
"""The cases that each fold's model never sees. The two `_002` sarcomas are one patient."""

_SCENES_PER_WEIGHT = 30


def _any_scene(structures: Sequence[Structure], rng: Random) -> Iterator[Scene]:
    weights = np.array([structure.weight for structure in structures])
    yield structures[rng.choice(len(structures), p=weights / weights.sum())].scene(rng)


class Recipe:
    """The base network learns from made-up anatomy, gliomas and the atlas alone, so every fold can start from it."""

    def __init__(self, cases: Path, gliomas: Path, atlas: Path, work: Path) -> None:
        self.cases, self.gliomas, self.atlas, self.work = cases, gliomas, atlas, work

    @cached_property
    def _brain_structures(self) -> list[Structure]:
        rng = np.random.default_rng(0)
        # One box case comes from BraTS 2013, whose patients return under other names in later years.
        folders = sorted(p.parent for p in self.gliomas.glob("Brats18_*/seg.nii.gz") if "2013" not in p.parent.name)
        return [*atlas_structures(self.atlas), *(s for folder in folders for s in glioma_structures(folder, rng))]

    def _general_samples(self, stage: str, count: int, network: Network | None) -> dict[Path, float]:
        weigher, folder = Weigher(network.arrays()) if network else None, self.work / stage
        make_samples(folder / "synthetic", synthetic_scenes, count, weigher)
        make_samples(folder / "brain", lambda rng: _any_scene(self._brain_structures, rng), count // 5, weigher)
        return {folder / "synthetic": 0.82, folder / "brain": 0.18}

    @cached_property
    def first(self) -> Network:
        return fit(self.work / "first.pt", self._general_samples("first", 700, None), 1000, 0.008, None)

    @cached_property
    def general(self) -> dict[Path, float]:
        return self._general_samples("second", 2200, self.first)

    @cached_property
    def base(self) -> Network:
        return fit(self.work / "base.pt", self.general, 8000, 0.005, self.first)

    @cached_property
    def real(self) -> dict[Path, float]:
        """Each case's samples, with its weight. The network that made their windows has seen none of them."""
        weights = {}
        for case in sorted(path.parent for path in self.cases.glob("*/targets.json")):
            structures, folder = case_structures(case), self.work / "real" / case.name
            weights[folder] = sum(structure.weight for structure in structures)
            count = round(_SCENES_PER_WEIGHT * weights[folder])
            make_samples(folder, partial(_any_scene, structures), count, Weigher(self.first.arrays()))
        return weights

    def finish(self, name: str, left_out: Sequence[str], output: Path) -> None:
        real = {folder: weight for folder, weight in self.real.items() if folder.name not in left_out}
        sources = self.general | {folder: weight / sum(real.values()) for folder, weight in real.items()}
        network = fit(self.work / f"{name}.pt", sources, 2500, 0.003, self.base)
        write_model(output, KIND, {"left_out": list(left_out)}, network.arrays())
