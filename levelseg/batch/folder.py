"""A batch's folder, and the name that each case has in it."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from levelseg.errors import LevelSegError
from levelseg.io.outputs import check_outputs, staged
from levelseg.io.voxels import reading
from levelseg.report.writing import write_json

FORMAT = 1
MANIFEST, SUMMARY, INDEX, CASES = "batch.json", "summary.csv", "index.html", "cases"
_LONGEST_NAME = 60


def register(folder: Path, job: str, sources: Sequence[Path]) -> list[str]:
    """The names of cases in a batch's folder. A case keeps its name in every later run, and no other gets it."""
    names = _read_names(folder, job)
    check_outputs((folder / name, None) for name in (MANIFEST, SUMMARY, INDEX))
    taken = set(map(_key, names.values()))
    wishes = Counter(_key(_candidates(source)[0]) for source in sources)
    for source in (source for source in sources if str(source) not in names):
        candidates = _candidates(source)
        if wishes[_key(candidates[0])] > 1:
            del candidates[0]
        names[str(source)] = next(name for name in candidates if _key(name) not in taken)
        taken.add(_key(names[str(source)]))
    with staged() as stage:
        write_json(stage(folder / MANIFEST), {"format": FORMAT, "job": job, "names": names})
    with staged():  # Explains a failure to write.
        (folder / CASES).mkdir(exist_ok=True)
    return [names[str(source)] for source in sources]


def _read_names(folder: Path, job: str) -> dict[str, str]:
    path = folder / MANIFEST
    if not path.exists():
        if any((folder / name).exists() for name in (SUMMARY, INDEX, CASES)):
            raise LevelSegError(f"'{folder}' holds files that a batch would replace. Choose an empty folder.")
        return {}
    with reading(path):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise LevelSegError(f"'{folder}' was written by a newer LevelSeg. Upgrade, or choose another folder.")
        if manifest["job"] != job:
            raise LevelSegError(f"'{folder}' holds a batch of another job. Choose another folder.")
        return {source: Path(name).name for source, name in manifest["names"].items()}


def _candidates(source: Path) -> list[str]:
    """Ever longer names. A BIDS session means nothing without its subject."""
    own, parent = source.name[:_LONGEST_NAME] or "case", source.parent.name[:_LONGEST_NAME]
    names = [own, f"{parent}_{own}"]
    if own.startswith("ses-"):
        names = [f"{parent}_{own}", f"{source.parent.parent.name[:_LONGEST_NAME]}_{parent}_{own}"]
    return [*names, f"{names[0]}_{hashlib.sha256(bytes(source)).hexdigest()[:12]}"]


def _key(name: str) -> str:
    """Some file systems take names for one that differ only in letter case or in how an accent is stored."""
    return unicodedata.normalize("NFC", name).casefold()
