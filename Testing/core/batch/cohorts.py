"""Read a batch's summary, and catch a case in mid-run."""

import csv
import os
from contextlib import contextmanager


def summary(folder):
    with (folder / "summary.csv").open(newline="", encoding="utf-8") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def block(case):
    """Make a case's boxes a pipe, on which the process that reads them will wait."""
    (case / "boxes.mrk.json").rename(case / "kept")
    os.mkfifo(case / "boxes.mrk.json")


@contextmanager
def caught(case):
    """Wait until a process is in the middle of a blocked case. A later attempt finds the real boxes."""
    with (case / "boxes.mrk.json").open("wb"):
        (case / "kept").replace(case / "boxes.mrk.json")
        yield
