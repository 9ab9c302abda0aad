"""A case's receipt: what its outputs were made from, and what they held, so that a user's edits are not lost."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from levelseg.io.formats import stem_of, suffix_of
from levelseg.io.outputs import staged
from levelseg.io.voxels import reading
from levelseg.report.writing import write_json


@dataclass(frozen=True)
class Receipt:
    """`results` holds the digest of each segmentation file as it was written, by name."""

    path: Path
    fingerprint: str | None
    results: Mapping[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_json(path := folder / "receipt.json")
        return cls(path, stored.get("fingerprint"), stored.get("results", {}))

    def was_edited(self, labels: Path) -> bool:
        return labels.name in self.results and labels.exists() and digest(labels) != self.results[labels.name]

    def withdraw(self, labels: Path) -> Path | None:
        """Call before the work, so that no kill leaves a receipt for other files. Returns the copy of an edit."""
        kept = None
        if self.was_edited(labels):
            kept = labels.with_name(f"{stem_of(labels)}.edited-{digest(labels)[:8]}{suffix_of(labels)}")
            with staged() as stage:
                shutil.copyfile(labels, stage(kept))
        if self.fingerprint:
            self._write(None, self.results)
        return kept

    def issue(self, fingerprint: str, labels: Path) -> None:
        self._write(fingerprint, {**self.results, labels.name: digest(labels)})

    def _write(self, fingerprint: str | None, results: Mapping[str, str]) -> None:
        with staged() as stage:
            write_json(stage(self.path), {"fingerprint": fingerprint, "results": results})


def digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged, which only means that the case is done again."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}
