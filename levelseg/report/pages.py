"""HTML pages that need no other file, no script and no network."""

import os
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from levelseg.report.tables import millilitres, score_table
from levelseg.report.writing import Report

DOUBTFUL_DICE = 0.7
_THUMBNAIL = (420, 140)
_IN_TABLES = ("lesions", "lesion_count", "whole_ml", "parts_ml")
_JOBS = {"boxes": "Segmentation from boxes", "tumor": "Brain tumour segmentation", "fibers": "Fibre bundles"}


@dataclass(frozen=True)
class Entry:
    """A case of a batch, with a record or an error. `folder` holds its page and picture, relative to the index."""

    name: str
    folder: Path
    record: Mapping[str, Any]
    error: str = ""

    @property
    def dice(self) -> float | None:
        """Of everything segmented, which is the last row, or for a tumour the first."""
        scores = self.record.get("scores")
        return scores[0 if self.record["job"] == "tumor" else -1]["dice"] if scores else None

    @property
    def doubts(self) -> list[str]:
        if self.error:
            return []
        doubts = list(self.record["doubts"])
        if not any(segment["volume_ml"] for segment in self.record["segments"]):
            doubts.append("Nothing was found." + " That does not rule a tumour out." * (self.record["job"] == "tumor"))
        if self.dice is not None and self.dice < DOUBTFUL_DICE:
            doubts.append("It agrees poorly with its reference.")
        return doubts


def write_case(path: Path, report: Report) -> None:
    from levelseg.report.energy import energy_plot
    from levelseg.report.views import alignment_views

    record, result = report.record, report.result
    outlines, alignment = (
        [(view.caption, _embedded(view.picture("jpeg"), "jpeg")) for view in views]
        for views in (report.views, alignment_views(result, report.image))
    )
    details = {key: value for key, value in record["details"].items() if key not in _IN_TABLES}
    facts = {"Settings": record["settings"], "Details": record["grid"] | details}
    facts |= {"Seconds": record["timings"], "Versions": record["versions"]}
    _write(
        path,
        "case.html",
        record["job"],
        title=report.title,
        record=record,
        outlines=outlines,
        alignment=alignment,
        energies=_embedded(energy_plot(result), "png") if result.energies else None,
        scores=score_table(record["scores"]),
        facts={heading: list(_flattened(values)) for heading, values in facts.items()},
    )


def write_index(path: Path, root: Path, job: str, entries: Sequence[Entry]) -> None:
    """Failed cases come first, then the doubtful, then the others by rising Dice. Their files lie under `root`."""
    ranked = sorted(entries, key=lambda e: (not e.error, -len(e.doubts), 1 if e.dice is None else e.dice))
    rows = [
        (entry, quote(os.fsencode((entry.folder / "report.html").as_posix())), _thumbnail(root, entry))
        for entry in ranked
    ]
    failed, doubtful = sum(bool(e.error) for e in entries), sum(bool(e.doubts) for e in entries)
    _write(path, "index.html", job, title="Batch", rows=rows, failed=failed, doubtful=doubtful)


def _write(path: Path, template: str, job: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("levelseg.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["ml"] = millilitres
    environment.filters["css"] = lambda colour: "#" + "".join(f"{round(255 * part):02x}" for part in colour)
    page = environment.get_template(template).render(job=job, subject=_JOBS[job], **values)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _embedded(picture: bytes, format: str) -> str:
    return f"data:image/{format};base64,{b64encode(picture).decode()}"


def _thumbnail(root: Path, entry: Entry) -> str | None:
    if not entry.error:
        with suppress(OSError), Image.open(root / entry.folder / "picture.png") as picture:
            picture.thumbnail(_THUMBNAIL)
            picture.save(file := BytesIO(), "jpeg", quality=80, subsampling=0)
            return _embedded(file.getvalue(), "jpeg")
    return None


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}: ")
        else:
            yield name, _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value)) or "none"
    return f"{round(value, 3):g}" if isinstance(value, float) else str(value)
