"""A segment's DICOM terminology, as Slicer spells it in one line."""

import re

from levelseg.result import TISSUE, Code, Segment

_CONTEXT = "Segmentation category and type - 3D Slicer General Anatomy list"


def terminology_entry(segment: Segment) -> str:
    """What `vtkSegment.SetTerminology` takes, and a .seg.nrrd file holds."""
    category, kind = (f"SCT^{_plain(code.value)}^{_plain(code.meaning)}" for code in (segment.category, segment.kind))
    return f"{_CONTEXT}~{category}~{kind}~^^~Anatomic codes - DICOM master list~^^~^^"


def parse_terminology(entry: str) -> tuple[Code, Code]:
    """An entry's category and type; Tissue stands for any that is not SNOMED CT."""
    match = re.match(r"[^~]*~SCT\^([^~^]+)\^([^~]*)~SCT\^([^~^]+)\^([^~]*)", entry)
    return (Code(match[1], match[2]), Code(match[3], match[4])) if match else (TISSUE, TISSUE)


def _plain(text: str) -> str:
    return re.sub(r"[~^|]", " ", text)
