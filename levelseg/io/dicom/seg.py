"""DICOM SEG, through highdicom."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
import pydicom
from pydicom.sr.coding import Code as DicomCode

from levelseg.errors import LevelSegError
from levelseg.io.dicom.privacy import quiet
from levelseg.io.dicom.stack import frame_grid, volumes_of
from levelseg.io.series import Frame, Series
from levelseg.io.voxels import check_claim, reading, sample_nearest
from levelseg.result import TISSUE, Code, Segment, default_colour
from levelseg.version import __version__
from levelseg.volume import LPS_TO_RAS, Volume

_LONGEST_LABEL = 64
_SERIES_NUMBER = 300
_ALGORITHM_FAMILY = DicomCode("123110", "DCM", "Artificial Intelligence")
# A SEG must copy these, even empty, but anonymisers often delete them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_seg(
    path: Path, labels: Volume, segments: Sequence[Segment], series: Series, volume: int, automatic: bool
) -> None:
    """Each pixel of the source's own slices takes the nearest label, which undoes any resampling on reading."""
    frames = volumes_of(series)[volume]
    segments = segments or [Segment(1, "Nothing found", default_colour(1))]
    # DICOM numbers segments from 1 without gaps.
    numbers = np.zeros(
        max(int(labels.array.max()), *(s.label for s in segments)) + 1, np.min_scalar_type(len(segments))
    )
    numbers[[segment.label for segment in segments]] = range(1, len(segments) + 1)
    numbered = labels.with_array(numbers.take(labels.array))
    with quiet():
        stand_ins = {
            f"{level}UID": highdicom.UID() for level in ("StudyInstance", "SeriesInstance", "FrameOfReference")
        }
        with reading(series.folder):
            sources = [_source(frame, stand_ins) for frame in {frame.file: frame for frame in frames}.values()]
        count = sum(int(source.get("NumberOfFrames") or 1) for source in sources)
        pixels = np.zeros((count, *frames[0].shape[:2]), numbers.dtype)
        for place, frame in enumerate(frames):
            pixels[frame.index if len(sources) == 1 else place] = sample_nearest(numbered, frame_grid(frame))[0]
        if numbered.array.any() and not pixels.any():
            raise LevelSegError(f"The segments lie on no slice of '{series}'. Give the series that was segmented.")
        try:
            document = _document(sources, pixels, segments, automatic)
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
            raise LevelSegError(f"The headers of '{series}' lack what DICOM SEG needs. Write .seg.nrrd.") from None
        document.save_as(path)


def read_seg(path: Path) -> tuple[Volume, tuple[Segment, ...]]:
    """The labels on a grid of their own, which covers the slices that the file holds."""
    with reading(path), quiet():
        dataset = pydicom.dcmread(path)
        if dataset.get("Modality") != "SEG":
            raise LevelSegError(f"'{path}' is DICOM, but not a segmentation. Check the path.")
        check_claim(path, (int(dataset.NumberOfFrames), dataset.Rows, dataset.Columns))
        document = highdicom.seg.Segmentation.from_dataset(dataset, copy=False)
        geometry = document.get_volume_geometry()
        if geometry is None:
            raise LevelSegError(f"The slices of '{path}' are tilted or uneven. Export it as .seg.nrrd from Slicer.")
        check_claim(path, geometry.spatial_shape)
        volume = document.get_volume(combine_segments=True, skip_overlap_checks=True)
        segments = tuple(_segment(item) for item in document.SegmentSequence if item.SegmentNumber)
        return Volume(np.ascontiguousarray(volume.array), LPS_TO_RAS @ volume.affine), segments


def _source(frame: Frame, stand_ins: Mapping[str, str]) -> Any:
    """A source's header, with whatever an anonymiser has blanked made good."""
    dataset = pydicom.dcmread(frame.file, stop_before_pixels=True, force=True)
    dataset.decode()  # Its text moves into a file with another character set.
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    for keyword in _MAY_BE_EMPTY:
        dataset.setdefault(keyword, "")
    for keyword in ("SOPClassUID", "SOPInstanceUID"):
        setattr(dataset, keyword, dataset.get(keyword) or dataset.file_meta.get(f"MediaStorage{keyword}"))
    for keyword, stand_in in stand_ins.items():
        setattr(dataset, keyword, dataset.get(keyword) or stand_in)
    if not dataset.get("SliceThickness"):
        dataset.SliceThickness = frame.thickness
    return dataset


def _document(sources: Sequence[Any], pixels: np.ndarray, segments: Sequence[Segment], automatic: bool) -> Any:
    algorithm = highdicom.AlgorithmIdentificationSequence("LevelSeg", _ALGORITHM_FAMILY, __version__)
    descriptions = [
        highdicom.seg.SegmentDescription(
            segment_number=number,
            segment_label=_label(segment.name),
            segmented_property_category=DicomCode(segment.category.value, "SCT", segment.category.meaning),
            segmented_property_type=DicomCode(segment.kind.value, "SCT", segment.kind.meaning),
            algorithm_type="AUTOMATIC" if automatic else "SEMIAUTOMATIC",
            algorithm_identification=algorithm,
            display_color=highdicom.color.CIELabColor.from_rgb(*(round(255 * part) for part in segment.colour)),
        )
        for number, segment in enumerate(segments, 1)
    ]
    return highdicom.seg.Segmentation(
        source_images=sources,
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        series_instance_uid=highdicom.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="LevelSeg",
        manufacturer_model_name="LevelSeg",
        software_versions=__version__,
        device_serial_number="0",
        series_description="LevelSeg segmentation",
        specific_character_set="ISO_IR 192",
    )


def _label(name: str) -> str:
    """A backslash would split the value in two, and some readers count the limit in bytes."""
    return re.sub(r"[\\\x00-\x1f]", " ", name).encode(errors="replace")[:_LONGEST_LABEL].decode(errors="ignore")


def _segment(item: Any) -> Segment:
    label, colour = int(item.SegmentNumber), default_colour(item.SegmentNumber)
    if lab := item.get("RecommendedDisplayCIELabValue"):
        red, green, blue = highdicom.color.CIELabColor.from_dicom_value(lab).to_rgb(clip=True)
        colour = red / 255, green / 255, blue / 255
    codes = item.segmented_property_category, item.segmented_property_type
    category, kind = (Code(c.value, c.meaning) if c.scheme_designator == "SCT" else TISSUE for c in codes)
    return Segment(label, str(item.SegmentLabel), colour, category, kind)
