"""The spreadsheet with one row for each case."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from levelseg.batch.case import Outcome, Task
from levelseg.report.tables import MEASURES

_FIRST_COLUMNS = ("case", "status", "error", "doubts", "seconds", "folder", "result")
# Spreadsheets in much of Europe also start a cell after a semicolon.
_FORMULA_START = re.compile('(^|;)(?=[\\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def write_summary(path: Path, tasks: Sequence[Task], outcomes: Sequence[Outcome]) -> None:
    rows = [_row(task, outcome) for task, outcome in zip(tasks, outcomes, strict=True)]
    columns = list(dict.fromkeys([*_FIRST_COLUMNS, *(column for row in rows for column in row)]))
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        lines: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
        csv.writer(file).writerows(map(_cell, line) for line in lines)


def _row(task: Task, outcome: Outcome) -> dict[str, Any]:
    row: dict[str, Any] = {"case": task.name, "folder": str(task.source)}
    if outcome.error:
        return row | {"status": "failed", "error": outcome.error}
    record = outcome.record
    row |= {"status": "done", "doubts": " ".join(record["doubts"]), "seconds": record["seconds"]}
    row["result"] = "/".join((*task.target.parts[-2:], task.method.result_name))
    row["total_ml"] = float(sum(segment["volume_ml"] for segment in record["segments"]))
    row |= {f"volume_ml {segment['name']}": segment["volume_ml"] for segment in record["segments"]}
    if (lesions := record["details"].get("lesions")) is not None:
        row["lesions"] = len(lesions)
        row["longest_diameter_mm"] = max((lesion["diameter_mm"] for lesion in lesions), default=None)
    return row | {f"{key} {scores['name']}": scores[key] for scores in record["scores"] for key in MEASURES}


def _cell(value: Any) -> Any:
    """Text becomes one line, in which a quote mark stands before whatever could start a formula."""
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", value))
    return float(f"{value:.6g}") if isinstance(value, float) else value
