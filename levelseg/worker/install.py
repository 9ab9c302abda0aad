"""Installs packages into a private folder, which appears only when it is complete."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from levelseg.errors import LevelSegError
from levelseg.progress import Progress, Step

FOLDER_PREFIX = "LevelSeg-packages-"

_running: list[subprocess.Popen[bytes]] = []


def install(requirements: Sequence[str], folder: Path, wheels: Path | None, progress: Progress) -> None:
    """With `wheels`, pip reads that folder instead of the network."""
    source = ["--no-index", "--find-links", str(wheels)] if wheels else []
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", FOLDER_PREFIX, folder.parent, ignore_cleanup_errors=True) as work:
            target = Path(work, "packages")
            _pip(["--target", str(target), "--only-binary", ":all:", *source, *requirements], Path(work), progress)
            target.rename(folder)
    except OSError as error:
        raise LevelSegError(
            f"Cannot install into '{folder.parent}': {error.strerror}. Free some space, "
            "or set the environment variable LEVELSEG_PACKAGES to a folder that you can write."
        ) from None
    # Those of earlier releases, and what a killed install left.
    for other in set(folder.parent.glob(f"{FOLDER_PREFIX}*")) - {folder}:
        shutil.rmtree(other, ignore_errors=True)


def stop_pip() -> None:
    for process in list(_running):
        process.kill()


def _pip(arguments: list[str], work: Path, progress: Progress) -> None:
    command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--no-user"]
    environment = os.environ | {"TMPDIR": str(work), "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    log = work / "pip.log"
    with log.open("wb") as output:
        process = subprocess.Popen([*command, *arguments], stdout=output, stderr=output, env=environment)
    _running.append(process)
    try:
        while process.returncode is None:
            progress(Step(0.0, _last_line(log)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
    finally:
        process.kill()
        process.wait()
        _running.remove(process)
    if process.returncode:
        raise LevelSegError(
            f"The packages were not installed; pip said: {_last_line(log)}\n"
            "Check the connection, or choose a folder of wheels, and install again."
        )


def _last_line(log: Path) -> str:
    return log.read_text("utf-8", "replace").strip().rpartition("\n")[2].strip()
