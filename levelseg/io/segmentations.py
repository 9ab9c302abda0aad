"""Segmentations: plain label maps, Slicer's .seg.nrrd, and DICOM SEG."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from levelseg.box import MAX_SEGMENTS
from levelseg.errors import LevelSegError
from levelseg.io.formats import SEGMENTATION_SUFFIXES, suffix_of
from levelseg.io.images import Source, dicom_series, read_stored, write_volume
from levelseg.io.outputs import check_format, staged
from levelseg.io.series import Series
from levelseg.io.terminology import parse_terminology, terminology_entry
from levelseg.io.voxels import reading, sample_nearest
from levelseg.result import Segment, Segmentation, default_colour
from levelseg.version import __version__
from levelseg.volume import Grid, Volume, bounds

MAX_LABELS = 10 * MAX_SEGMENTS
"""Values in one label map: more than any atlas has."""


def read_segmentation(path: str | Path, grid: Grid | None = None) -> Segmentation:
    """Read a label map, .seg.nrrd or DICOM SEG. With `grid`, each of its voxels takes the nearest label.

    Segments of a plain map are named "Label 1" and so on. Where Slicer's layers overlap, the later segment wins.
    """
    path = Path(path)
    if suffix_of(path) == ".dcm":
        _need_highdicom()
        from levelseg.io.dicom.seg import read_seg

        labels, segments = read_seg(path)
    else:
        labels, segments = _read_label_map(path)
    if grid is not None:
        on_grid = labels.array if labels.grid.matches(grid) else sample_nearest(_cropped(labels), grid)
        if labels.array.any() and not on_grid.any():
            raise LevelSegError(f"The labels of '{path}' lie outside the image. Check that they belong to it.")
        labels = Volume(on_grid, grid.affine)
    return Segmentation(labels, segments)


def write_segmentation(
    path: str | Path,
    segmentation: Segmentation,
    source: Source | None = None,
    *,
    series: int | None = None,
    frame: int | None = None,
    automatic: bool = False,
) -> None:
    """Write the format that the name asks for, whole or not at all.

    `.seg.nrrd` and `.dcm` keep names, colours and terminology. `.dcm` is DICOM SEG: it needs the `source`, `series`
    and `frame` that were segmented, and records whether the result was `automatic` or guided by a user.
    """
    check_format(path, SEGMENTATION_SUFFIXES)
    if found := check_source(path, source, series):
        from levelseg.io.dicom.seg import write_seg

        with staged() as stage:
            write_seg(stage(path), _cropped(segmentation.labels), segmentation.segments, found, frame or 0, automatic)
    else:
        fields = _slicer_fields(segmentation, automatic) if suffix_of(path) == ".seg.nrrd" else None
        write_volume(path, segmentation.labels, fields)


def check_source(path: str | Path, source: Source | None, series: int | None = None) -> Series | None:
    """If `path` asks for DICOM SEG, the series that it will refer to. Call it before the work, to refuse early."""
    if suffix_of(path) != ".dcm":
        return None
    found = None if source is None else dicom_series(source, series)
    if found is None:
        raise LevelSegError("DICOM SEG needs an image that was read from DICOM. Give that, or write .seg.nrrd.")
    _need_highdicom()
    return found


def _need_highdicom() -> None:
    if not find_spec("highdicom"):
        raise LevelSegError("DICOM SEG needs highdicom. Install it with: pip install highdicom")


def _read_label_map(path: Path) -> tuple[Volume, tuple[Segment, ...]]:
    stored = read_stored(path)
    layers = _whole_numbers(path, stored.volume)
    if "Segment0_ID" in stored.fields:
        with reading(path):
            return _merge_layers(layers, stored.fields)
    if layers.channels > 1:
        raise LevelSegError(f"'{path}' holds {layers.channels} volumes, not one label map. Export one label map.")
    return layers, _plain_segments(path, layers.array)


def _cropped(labels: Volume) -> Volume:
    return labels.crop(bounds(labels.array) or (slice(1),) * 3)


def _whole_numbers(path: Path, volume: Volume) -> Volume:
    array = volume.array
    if array.dtype.kind == "f":
        # Scaled integers and resampled maps miss their whole numbers by a rounding error.
        exact = np.nan_to_num(array, posinf=-1)
        array = np.rint(exact)
        if np.abs(exact - array).max() > 0.01:
            raise LevelSegError(f"'{path}' is not a label map: it has fractions. Threshold it first.")
    if array.min() < 0 or array.max() >= 2**32:
        raise LevelSegError(f"'{path}' is not a label map: it has negative or huge values. Check the path.")
    return volume.with_array(np.ascontiguousarray(array, np.min_scalar_type(int(array.max()))))


def _plain_segments(path: Path, array: np.ndarray) -> tuple[Segment, ...]:
    # Every value begins a run somewhere, and runs are far fewer than voxels.
    flat = array.reshape(-1)
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
    if len(values) > MAX_LABELS:
        raise LevelSegError(f"'{path}' is not a label map: it has over {MAX_LABELS:,} values. Check the path.")
    return tuple(Segment(value, f"Label {value}", default_colour(value)) for value in values.tolist() if value)


def _merge_layers(layers: Volume, fields: Mapping[str, Any]) -> tuple[Volume, tuple[Segment, ...]]:
    """Segments keep their values, unless two layers use the same one: then they are numbered from 1."""
    prefixes = list(takewhile(lambda prefix: f"{prefix}ID" in fields, (f"Segment{n}_" for n in count())))
    values = [int(fields.get(f"{prefix}LabelValue", 1)) for prefix in prefixes]
    labels = values if len(set(values)) == len(values) else list(range(1, len(values) + 1))
    segments = tuple(_segment(fields, prefix, label) for prefix, label in zip(prefixes, labels, strict=True))
    if layers.channels == 1 and labels == values:
        return layers, segments
    stack = layers.array.reshape(*layers.shape, -1)
    merged = np.zeros(layers.shape, np.min_scalar_type(max(labels)))
    for number, (prefix, value, label) in enumerate(zip(prefixes, values, labels, strict=True)):
        layer = stack[..., int(fields.get(f"{prefix}Layer", number))]
        # Before layers were shared, each segment had its own, with any value.
        merged[layer == value if f"{prefix}LabelValue" in fields else layer != 0] = label
    return layers.with_array(merged), segments


def _segment(fields: Mapping[str, Any], prefix: str, label: int) -> Segment:
    red, green, blue = [float(part) for part in fields.get(f"{prefix}Color", "").split()][:3] or default_colour(label)
    entry = re.search(r"TerminologyEntry:([^|]*)", fields.get(f"{prefix}Tags", ""))
    name = fields.get(f"{prefix}Name") or fields[f"{prefix}ID"]
    return Segment(label, name, (red, green, blue), *parse_terminology(entry[1] if entry else ""))


def _slicer_fields(segmentation: Segmentation, automatic: bool) -> dict[str, str]:
    # Slicer keeps the union of a layer's extents, so one window serves every segment.
    window = bounds(segmentation.labels.array) or (slice(0, 0),) * 3
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for number, segment in enumerate(segmentation.segments):
        tags = {
            "TerminologyEntry": terminology_entry(segment),
            "DICOM.SegmentAlgorithmType": "AUTOMATIC" if automatic else "SEMIAUTOMATIC",
            "DICOM.SegmentAlgorithmName": f"LevelSeg {__version__}",
        }
        own = {
            "ID": f"Segment_{segment.label}",
            "Name": segment.name,
            "NameAutoGenerated": "0",
            "Color": " ".join(f"{part:g}" for part in segment.colour),
            "ColorAutoGenerated": "0",
            "LabelValue": str(segment.label),
            "Layer": "0",
            "Extent": " ".join(f"{part.start} {part.stop - 1}" for part in reversed(window)),
            "Tags": "".join(f"{key}:{value}|" for key, value in tags.items()),
        }
        fields |= {f"Segment{number}_{key}": value for key, value in own.items()}
    return fields
