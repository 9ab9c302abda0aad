"""Which files of a folder make up a case."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from levelseg.errors import LevelSegError
from levelseg.io.formats import IMAGE_SUFFIXES, stem_of, suffix_of
from levelseg.io.images import Source, dicom_series
from levelseg.io.names import SEQUENCES, is_labels, sequence_of
from levelseg.io.series import Series, files_under, is_dicom, list_series, listing
from levelseg.io.voxels import reading

CHOICE_FILE = "levelseg-series.txt"
"""In a case folder: what `--series` would say, for the commands that take many cases."""

_PLAIN_NAMES = (*SEQUENCES, "t1ce", "t1gd", "t1n", "t2w", "t2f")


@dataclass(frozen=True)
class TumorCase:
    """Scans by sequence, and labels if there are any. `notes` tell the user which DICOM series were picked."""

    scans: dict[str, Source]
    seg: Path | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class BoxCase:
    image: Source
    boxes: tuple[Path, ...]
    reference: Path | None = None


def find_case(folder: str | Path, series: Mapping[str, int] | None = None) -> TumorCase:
    """Find a tumour case's sequences by the names of its images or, in a DICOM study, by their headers.

    `series` gives sequences their position in the list of the study's series, or of their own folder's; 0 leaves a
    sequence out. It overrules the folder's `CHOICE_FILE`.
    """
    folder = Path(folder)
    chosen = {**_stored_choices(folder, SEQUENCES), **(series or {})}
    if len(inner := bids_cases(folder)) > 1:
        raise LevelSegError(f"'{folder}' holds {len(inner)} BIDS cases. Give one session, or use `levelseg batch`.")
    entries = _entries(inner[0] if inner else folder)
    entries += [file for entry in entries if entry.name.lower() == "anat" for file in _entries(entry)]
    images = _images(entries)
    seg = _one(folder, "seg", list(filter(_is_reference, images)))
    named = [image for image in images if _is_scan(image) and sequence_of(_name(image))]
    # A scanner's export names folders after their series, and its headers know better whether contrast was given.
    named_by_user = any(map(Path.is_file, named)) or all(_name(image).lower() in _PLAIN_NAMES for image in named)
    candidates = {name: [image for image in named if sequence_of(_name(image)) == name] for name in SEQUENCES}
    if named and named_by_user and all(candidates.get(name) for name, position in chosen.items() if position):
        scans = {name: _one(folder, name, candidates[name]) for name in SEQUENCES if chosen.get(name) != 0}
        return TumorCase({name: _chosen(image, chosen.get(name)) for name, image in scans.items() if image}, seg)
    found = list_series(folder)
    if not found:
        raise LevelSegError(f"'{folder}' holds no t1, t1c, t2 or flair image, and no DICOM study. Check the names.")
    picked = _pick_series(folder, found, chosen)
    notes = tuple(f"{name} is series {found.index(one) + 1}: {one.summary}" for name, one in picked.items())
    return TumorCase(dict(picked), seg, notes)


def find_box_case(folder: str | Path) -> BoxCase:
    """Find the image (named `image`, or the only one), the .mrk.json files and, if there is one, the reference."""
    folder = Path(folder)
    entries = _entries(folder)
    boxes = tuple(entry for entry in entries if suffix_of(entry) == ".mrk.json")
    if not boxes:
        raise LevelSegError(f"'{folder}' holds no .mrk.json file. Save the case's boxes there.")
    images = _images(entries)
    scans = list(filter(_is_scan, images))
    image = _one(folder, "image", [scan for scan in scans if _name(scan).lower() == "image"] or scans)
    if image is None and not _holds_dicom(folder):
        raise LevelSegError(f"'{folder}' holds no image. Put a file or a DICOM folder named 'image' there.")
    source = _chosen(image or folder, _stored_choices(folder, ["image"]).get("image"))
    return BoxCase(source, boxes, _one(folder, "reference", list(filter(_is_reference, images))))


def bids_cases(folder: str | Path) -> list[Path]:
    """The folders of the subjects or sessions with anatomical scans, in a BIDS data set or in one of its subjects."""
    patterns = ("sub-*/anat", "sub-*/ses-*/anat", "ses-*/anat")
    return sorted(anat.parent for pattern in patterns for anat in Path(folder).glob(pattern))


def _stored_choices(folder: Path, names: Sequence[str]) -> dict[str, int]:
    path = folder / CHOICE_FILE
    with reading(path):
        words = path.read_text("utf-8-sig").lower().split() if path.is_file() else []
    matches = [re.fullmatch(rf"({'|'.join(names)})=([0-9]{{1,9}})", word) for word in words]
    if not all(matches):
        raise LevelSegError(f"'{path}' is no choice of series. Write only words such as {names[0]}=2 in it.")
    return {match[1]: int(match[2]) for match in matches if match}


def _chosen(image: Path, position: int | None) -> Source:
    return image if position is None else dicom_series(image, position) or image


def _entries(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _images(entries: Sequence[Path]) -> list[Path]:
    return [e for e in entries if (_holds_dicom(e) if e.is_dir() else suffix_of(e) in IMAGE_SUFFIXES)]


def _holds_dicom(folder: Path) -> bool:
    with reading(folder):
        return any(map(is_dicom, files_under(folder)))


def _is_reference(image: Path) -> bool:
    return image.is_file() and is_labels(_name(image))


def _is_scan(image: Path) -> bool:
    return suffix_of(image) != ".seg.nrrd" and not is_labels(_name(image))


def _name(image: Path) -> str:
    """Without the case's own name in front, which may hold any word."""
    name = image.name if image.is_dir() else stem_of(image)
    case = image.absolute().parent.name
    return name if sequence_of(case) else re.sub(rf"^{re.escape(case)}[ _-]+", "", name)


def _one(folder: Path, role: str, candidates: Sequence[Path]) -> Path | None:
    """The only candidate, or the only one that bears exactly the role's name."""
    exact = [path for path in candidates if _name(path).lower() == role]
    best = exact or candidates
    if len(best) > 1:
        names = ", ".join(f"'{path.name}'" for path in best)
        raise LevelSegError(f"'{folder}' has several candidates for {role}: {names}. Keep one, or name one '{role}'.")
    return best[0] if best else None


def _pick_series(folder: Path, found: Sequence[Series], chosen: Mapping[str, int]) -> dict[str, Series]:
    def unsure(cause: str) -> LevelSegError:
        return LevelSegError(
            f"'{folder}' {cause}. Choose with --series t1=N, t1c=N, t2=N or flair=N (0 for none):{listing(found)}"
        )

    picked = {}
    for name, position in chosen.items():
        if name not in SEQUENCES or not 0 <= position <= len(found):
            raise unsure(f"has no series {name}={position}")
        if position:
            picked[name] = found[position - 1]
    studies = {series.study for series in picked.values() or found if picked or series.sequences}
    if len(studies) > 1 and set(chosen) != set(SEQUENCES):
        raise unsure("holds several studies")
    free = [series for series in found if series.study in studies and series not in picked.values()]
    for name in (name for name in SEQUENCES if name not in chosen):
        candidates = [series for series in free if name in series.sequences]
        candidates = [series for series in candidates if not series.derived] or candidates
        if len(candidates) > 1:
            raise unsure(f"holds {len(candidates)} series that could be {name}")
        if candidates and len(candidates[0].sequences) > 1:
            raise unsure(f"holds a series, {found.index(candidates[0]) + 1}, whose name and timing disagree")
        if candidates:
            picked[name] = candidates[0]
    if not picked:
        raise unsure("holds no series that is plainly T1, T1c, T2 or FLAIR")
    return {name: picked[name] for name in SEQUENCES if name in picked}
