"""A run's report, in the format that its file name asks for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from levelseg.result import Result, Segmentation
from levelseg.volume import Volume

if TYPE_CHECKING:
    from levelseg.report.views import View

REPORT_SUFFIXES = (".json", ".html", ".png")


@dataclass(frozen=True, eq=False)
class Report:
    """`image` is the input on whose grid the result lies."""

    title: str
    record: Mapping[str, Any]
    result: Result
    image: Volume
    reference: Segmentation | None = None

    @cached_property
    def views(self) -> list["View"]:
        from levelseg.report.views import outline_views

        return outline_views(self.result, self.image, self.reference, self.record["job"] == "tumor")


def write_report(path: Path, report: Report) -> None:
    """Only a picture or a page loads the drawing libraries."""
    suffix = path.suffix.lower()
    if suffix == ".png":
        path.write_bytes(report.views[0].picture("png"))
    elif suffix == ".html":
        from levelseg.report.pages import write_case

        write_case(path, report)
    else:
        write_json(path, report.record)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1, default=lambda array: array.tolist()) + "\n", encoding="utf-8")
