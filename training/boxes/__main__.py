"""Rebuild the shipped boxes model, and the fold models that score it on patients it never saw."""

import argparse
from pathlib import Path

import torch

from levelseg.boxes.weigher import SHIPPED
from training.boxes.recipe import FOLDS, Recipe


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.boxes", description=__doc__)
    parser.add_argument("cases", type=Path, help="case folders, each with image, labels and targets.json")
    parser.add_argument("gliomas", type=Path, help="BraTS case folders")
    parser.add_argument("atlas", type=Path, help="the ICBM152 atlas at 1 mm: t1, t2, mask, gm, wm and csf")
    parser.add_argument("work", type=Path, help="for samples, checkpoints and fold models; a stopped run resumes")
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    recipe = Recipe(arguments.cases, arguments.gliomas, arguments.atlas, arguments.work)
    for number, left_out in enumerate(FOLDS):
        recipe.finish(f"fold{number}", left_out, arguments.work / f"fold{number}.model")
    recipe.finish("all", (), SHIPPED)


if __name__ == "__main__":
    main()
