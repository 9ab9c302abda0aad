"""Time every feature through every interface, beside its peers, and print the tables of docs/speed.md."""

import argparse
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.tables import hardware, markdown

PARTS = (
    "boxes",
    "large",
    "tumor",
    "fibers",
    "compare",
    "files",
    "startup",
    "panel",
    "scaling",
    "threads",
    "kernels",
)
TRAINING_PARTS = ("training", "small_training")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds boxes, tumor, heads, dti and dicom")
    parser.add_argument("--patients", type=Path, help="labelled case folders; adds the training parts")
    parser.add_argument("--only", nargs="+", choices=PARTS + TRAINING_PARTS, metavar="PART", help="%(choices)s")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="keeps inputs and measurements")
    parser.add_argument("--again", action="store_true", help="measure anew what earlier runs have measured")
    arguments = parser.parse_args()
    parts = arguments.only or PARTS + (TRAINING_PARTS if arguments.patients else ())
    if "training" in parts and not arguments.patients:
        parser.error("the part 'training' needs --patients")
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench, rows, failed = Bench(arguments.data, arguments.patients, arguments.work, arguments.again), [], []
    for part in parts:
        start = time.perf_counter()
        try:
            for row in import_module(f"benchmarks.speed.parts.{part}").rows(bench):
                rows.append(row)
        except Exception:  # The other parts' figures are still worth having.
            traceback.print_exc()
            failed.append(part)
        print(f"{part} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print(hardware(), markdown(rows), sep="\n")
    if failed:
        sys.exit(f"These parts failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
