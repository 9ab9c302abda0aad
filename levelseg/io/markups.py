"""Boxes in Slicer's markups files (.mrk.json)."""

import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from levelseg.box import MAX_BOXES, Box
from levelseg.errors import LevelSegError
from levelseg.io.formats import stem_of
from levelseg.io.outputs import staged
from levelseg.io.voxels import reading
from levelseg.volume import LPS_TO_RAS

MAX_FILE_BYTES = 32 << 20

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_TO_RAS = {"LPS": LPS_TO_RAS[:3, :3], "RAS": np.eye(3)}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3}
_SLICER_DEFAULT_COLOUR = (1.0, 0.5, 0.5)


def read_boxes(*paths: str | Path) -> list[Box]:
    """The boxes of all files, in order."""
    boxes: list[Box] = []
    stems = {stem_of(path) for path in paths}
    for path in map(Path, paths):
        markups = _read_markups(path)
        if len(boxes) + len(markups) > MAX_BOXES:
            raise LevelSegError(f"There are more than {MAX_BOXES:,} boxes, the limit. Use a label map as seeds.")
        for number, markup in enumerate(markups, 1):
            try:
                boxes.append(_box(markup, _unnumbered(stem_of(path), stems) if len(markups) == 1 else ""))
            except LevelSegError as error:
                raise LevelSegError(f"Markup {number} of '{path}': {error}") from None
            except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
                raise LevelSegError(
                    f"Markup {number} of '{path}' has no valid center, size, orientation or name. Draw it again."
                ) from None
    return boxes


def write_boxes(path: str | Path, boxes: Sequence[Box]) -> None:
    document = {"@schema": _SCHEMA, "markups": [_markup(box) for box in boxes]}
    with staged() as stage:
        stage(path).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def _unnumbered(stem: str, stems: Collection[str]) -> str:
    """Slicer saves each box to its own file, so the further boxes of `liver` become `liver_1` or `liver Copy`."""
    match = re.fullmatch(r"(.+)(_\d+| Copy)", stem)
    first = _unnumbered(match[1], stems) if match else stem
    return first if first in stems else stem


def _read_markups(path: Path) -> list[Any]:
    with reading(path), path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise LevelSegError(f"'{path}' is larger than a boxes file may be, {MAX_FILE_BYTES >> 20} MB. Check the path.")
    remedy = "Save the boxes from Slicer as .mrk.json."
    try:
        document = json.loads(content)
    except UnicodeDecodeError:
        raise LevelSegError(f"'{path}' is not UTF-8 text. {remedy}") from None
    except (ValueError, RecursionError) as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise LevelSegError(f"'{path}' is not valid JSON{where}. {remedy}") from None
    markups = document.get("markups") if isinstance(document, dict) else None
    if not isinstance(markups, list) or not markups:
        raise LevelSegError(f"'{path}' holds no markups. {remedy}")
    version = re.search(r"markups-schema-v(\d+)", str(document.get("@schema")))
    if version and version[1] != "1":
        raise LevelSegError(f"'{path}' has a newer markups format than this release reads. Update LevelSeg.")
    return markups


def _box(markup: dict[str, Any], file_stem: str) -> Box:
    if markup.get("type") != "ROI":
        raise LevelSegError(f"It is of type {markup.get('type')!r}, not a box. Draw an ROI markup in its place.")
    if markup.get("insideOut"):
        raise LevelSegError("The box is inside out. Switch that off, and name it 'limit' to keep to its inside.")
    system, units = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) else units
    if system not in _TO_RAS or units not in _MILLIMETRES:
        raise LevelSegError(f"Its coordinates are {system!r} in {units!r}. Save it as LPS or RAS, in mm.")
    points = markup.get("controlPoints") or [{}]
    point = points[0]
    if point.get("positionStatus", "defined") != "defined" or not any(markup["size"]):
        raise LevelSegError("The box was never placed. Draw it, or delete it.")
    # As in Slicer, a lone control point overrules the centre.
    center = point["position"] if len(points) == 1 and "position" in point else markup["center"]
    names = point.get("description"), markup.get("name"), file_stem, re.sub(r"-\d+$", "", point.get("label") or "")
    name = next((name.strip() for name in names if name and name.strip()), "")
    return Box(
        unicodedata.normalize("NFC", name),  # macOS decomposes the accents in a file's name.
        _TO_RAS[system] @ np.array(center, float) * _MILLIMETRES[units],
        np.array(markup["size"], float) * _MILLIMETRES[units],
        _TO_RAS[system] @ np.array(markup.get("orientation", np.eye(3)), float).reshape(3, 3),
        _colour(markup),
    )


def _colour(markup: dict[str, Any]) -> Any:
    """Slicer draws a box in its selected colour. One that nobody chose would make all segments alike."""
    red, green, blue = np.clip((markup.get("display") or {}).get("selectedColor", _SLICER_DEFAULT_COLOUR), 0, 1)
    colour = float(red), float(green), float(blue)
    return None if np.allclose(colour, _SLICER_DEFAULT_COLOUR, atol=0.01) or np.isnan(colour).any() else colour


def _markup(box: Box) -> dict[str, Any]:
    center = (_TO_RAS["LPS"] @ box.center).tolist()
    markup = {
        "type": "ROI",
        "name": box.name,
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "roiType": "Box",
        "center": center,
        "orientation": (_TO_RAS["LPS"] @ box.axes).ravel().tolist(),
        "size": box.size.tolist(),
        # Slicer loads a box without its control point with size 0, and saves the name only in the description.
        "controlPoints": [{"id": "1", "label": f"{box.name}-1", "description": box.name, "position": center}],
    }
    if box.colour:
        colour = [float(part) for part in box.colour]
        markup["display"] = {"color": colour, "selectedColor": colour}
    return markup
