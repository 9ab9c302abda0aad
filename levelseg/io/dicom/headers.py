"""Sort the files of a folder into series, from their headers alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import UID

from levelseg.errors import LevelSegError
from levelseg.io.dicom import describe
from levelseg.io.dicom.describe import number, values
from levelseg.io.dicom.plain import find_plain
from levelseg.io.dicom.privacy import quiet
from levelseg.io.series import Frame, Series, files_under, is_dicom
from levelseg.io.voxels import reading

_SCAN_CLASSES = ("CT Image", "MR Image", "PET Image", "Positron Emission")
_COMPONENTS = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_FUNCTIONAL_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRTimingAndRelatedParametersSequence",
)


class _Header:
    """One slice's elements. In an enhanced file they are spread over its own groups, the shared ones and the top."""

    def __init__(self, dataset: Any, *groups: Any) -> None:
        self._places = [item for group in groups for name in _FUNCTIONAL_GROUPS for item in group.get(name) or ()]
        self._places.append(dataset)

    def get(self, keyword: str) -> Any:
        return next((place.get(keyword) for place in self._places if keyword in place), None)


@dataclass
class _Stack:
    header: _Header
    frames: list[Frame] = field(default_factory=list)


def scan(path: Path) -> list[Series]:
    """The series under `path`. Files that are not slices with a position are passed over."""
    by_series: dict[tuple[str, ...], list[_Stack]] = {}
    seen = set()
    with reading(path), quiet():
        for place, file in enumerate(files_under(path), 1):
            for header, frame in _slices(path, file, place):
                series = _series_key(header)
                identity = series, header.get("SOPInstanceUID") or file, frame.index, frame.position, frame.moment
                if identity not in seen:  # The same file may have been copied twice.
                    seen.add(identity)
                    _stack_for(by_series.setdefault(series, []), header, frame).frames.append(frame)
        # A lone picture of another size or angle inside a series shows where its slices were planned.
        stacks = [s for group in by_series.values() for s in [s for s in group if len(s.frames) > 1] or group]
        return _described(path, stacks)


def _series_key(header: _Header) -> tuple[str, ...]:
    """Anonymisers may blank the series' identifier, and scanners put phase images beside their magnitude."""
    keywords = ["SeriesInstanceUID"] if header.get("SeriesInstanceUID") else ["SeriesNumber", "SeriesDescription"]
    components = sorted(_COMPONENTS.intersection(values(header.get("ImageType"))))
    return *(str(header.get(keyword)) for keyword in ["PatientID", *keywords]), *components


def _stack_for(stacks: list[_Stack], header: _Header, frame: Frame) -> _Stack:
    for stack in stacks:
        first = stack.frames[0]
        pairs = zip(first.orientation + first.pixel_spacing, frame.orientation + frame.pixel_spacing, strict=True)
        if first.shape == frame.shape and all(abs(a - b) < 1e-3 for a, b in pairs):
            return stack
    stacks.append(_Stack(header))
    return stacks[-1]


def _described(path: Path, stacks: list[_Stack]) -> list[Series]:
    def study(stack: _Stack) -> tuple[str, str]:
        return str(stack.header.get("StudyInstanceUID")), str(stack.header.get("PatientID"))

    studies = sorted(set(map(study, stacks)))
    found = []
    for stack in sorted(stacks, key=lambda stack: (study(stack), number(stack.header, "SeriesNumber"))):
        header, frames, place = stack.header, tuple(stack.frames), studies.index(study(stack)) + 1
        summary = f"study {place}, " * (len(studies) > 1) + describe.summary(header, frames)
        sequences = describe.sequences(header, len(frames))
        found.append(Series(path, frames, summary, place, sequences, describe.is_derived(header)))
    return found


def _slices(folder: Path, file: Path, place: int) -> list[tuple[_Header, Frame]]:
    """A damaged slice is refused, because the volume would silently lack it if it were the first or the last."""
    try:
        return list(_read_slices(file)) if is_dicom(file) else []
    except Exception:
        # Exports name files after identifiers and dates.
        raise LevelSegError(
            f"Cannot read '{folder}': file {place}, counted in order of name, is cut short, damaged or locked. "
            "Copy or export it again."
        ) from None


def _read_slices(file: Path) -> Iterator[tuple[_Header, Frame]]:
    with file.open("rb") as stream:
        dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        plain = find_plain(dataset, stream)
    if "BitsAllocated" not in dataset:
        kind = UID(dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID") or "")
        if any(name in kind.name for name in _SCAN_CLASSES) or (dataset.preamble and not len(dataset)):
            raise EOFError
        return
    if dataset.get("Modality") in ("SEG", "RTDOSE") or "LOCALIZER" in values(dataset.get("ImageType")):
        return
    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    headers = [_Header(dataset, own, *shared) for own in dataset.get("PerFrameFunctionalGroupsSequence") or ()]
    if not headers and number(dataset, "NumberOfFrames") <= 1:
        headers = [_Header(dataset)]
    for index, header in enumerate(headers):
        position, orientation, spacing = (
            tuple(map(float, values(header.get(keyword))))
            for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
        )
        if (len(position), len(orientation), len(spacing)) != (3, 6, 2):
            continue
        if not np.isfinite(position + orientation + spacing).all() or min(spacing) <= 0:
            raise ValueError
        instance = int(number(header, "InStackPositionNumber" if len(headers) > 1 else "InstanceNumber"))
        moment = (
            number(header, "TemporalPositionIndex", "TemporalPositionIdentifier"),
            number(header, "EchoTime", "EffectiveEchoTime"),
            number(header, "AcquisitionNumber"),
            number(header, "InstanceNumber"),
        )
        samples = int(number(header, "SamplesPerPixel", default=1))
        yield (
            header,
            Frame(
                file=file,
                index=index,
                number=instance,
                position=position,
                orientation=orientation,
                pixel_spacing=spacing,
                shape=(dataset.Rows, dataset.Columns, *[samples] * (samples > 1)),
                thickness=abs(number(header, "SliceThickness")) or 1.0,
                rescale=(number(header, "RescaleSlope") or 1.0, number(header, "RescaleIntercept")),
                moment=moment,
                plain=plain if len(headers) == 1 else None,
            ),
        )
