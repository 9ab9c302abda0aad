"""File formats, told by the end of a name in any letter case."""

from pathlib import Path

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")
"""What a volume can be written as."""

SEGMENTATION_SUFFIXES = (".seg.nrrd", *VOLUME_SUFFIXES, ".dcm")
"""What a segmentation can be written as."""

IMAGE_SUFFIXES = (".seg.nrrd", *VOLUME_SUFFIXES, ".nhdr", ".mhd", ".hdr")
"""What counts as an image in a case folder."""

_DOUBLE_SUFFIXES = (".seg.nrrd", ".nii.gz", ".mrk.json", ".img.gz", ".hdr.gz")


def suffix_of(path: str | Path) -> str:
    """The extension in lower case, with both parts of one such as `.nii.gz`."""
    name = Path(path).name.lower()
    return next((suffix for suffix in _DOUBLE_SUFFIXES if name.endswith(suffix)), Path(name).suffix)


def stem_of(path: str | Path) -> str:
    name = Path(path).name
    return name[: len(name) - len(suffix_of(path))]
