"""Rebuild both shipped tumour models: `python -m training.tumor PATIENTS [--cache DIR]`.

PATIENTS holds one case folder for each patient, with all four sequences and labels.
"""

import argparse
from pathlib import Path

from levelseg.settings.base import PRESETS
from levelseg.settings.tumor import TrainSettings
from levelseg.tumor.model import shipped_model
from levelseg.tumor.train import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patients", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the prepared cases for another run")
    arguments = parser.parse_args()
    cases = sorted(folder for folder in arguments.patients.iterdir() if folder.is_dir())
    for preset in PRESETS:
        summary = train(cases, shipped_model(preset), TrainSettings(preset=preset), cache=arguments.cache)
        print(f"{shipped_model(preset).name}: {summary['cases']} cases, {', '.join(summary['sequences'])}")


if __name__ == "__main__":
    main()
