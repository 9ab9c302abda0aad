"""The private folder that holds the worker's packages, apart from Slicer's own."""

import sys
import sysconfig
import zlib
from dataclasses import dataclass
from pathlib import Path

from levelseg.worker.install import FOLDER_PREFIX

REQUIREMENTS = tuple(Path(__file__).with_name("requirements.txt").read_text("utf-8").split())


@dataclass(frozen=True)
class Packages:
    parent: Path
    requirements: tuple[str, ...] = REQUIREMENTS

    @property
    def folder(self) -> Path:
        """Named after what it holds, so that a release with other needs installs afresh."""
        contents = repr((self.requirements, sys.implementation.cache_tag, sysconfig.get_platform()))
        return self.parent / f"{FOLDER_PREFIX}{zlib.crc32(contents.encode()):08x}"

    @property
    def installed(self) -> bool:
        return self.folder.is_dir()
