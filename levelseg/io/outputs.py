"""Outputs are checked before the work, and appear whole or not at all."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from levelseg.errors import LevelSegError
from levelseg.io.formats import suffix_of

_STAGE_PREFIX = ".levelseg-partial-"
_ABANDONED_SECONDS = 3600


def check_format(path: str | Path, suffixes: Sequence[str]) -> None:
    if not Path(path).name.lower().endswith(tuple(suffixes)):
        raise LevelSegError(f"Cannot tell which format to write from '{path}'. End the name in {', '.join(suffixes)}.")


def check_outputs(
    outputs: Iterable[tuple[str | Path | None, Sequence[str] | None]], inputs: Iterable[str | Path | None] = ()
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other.

    Each output comes with the suffixes that it may have, or None for any. A path of None is skipped.
    """
    sources = [Path(source) for source in inputs if source is not None]
    taken = set()
    for path, suffixes in outputs:
        if path is None:
            continue
        if suffixes:
            check_format(path, suffixes)
        with _explained([path]):
            target = _target(path)
            if target.exists() and any(_belongs_to(target, source) for source in sources):
                raise LevelSegError(f"The output '{path}' would replace an input. Choose another name.")
            os.rmdir(tempfile.mkdtemp(prefix=_STAGE_PREFIX, dir=target.parent))
        # Windows and macOS take names that differ in letter case for one file.
        if (key := str(target).casefold()) in taken:
            raise LevelSegError(f"Two outputs are both named '{path}'. Give each its own name.")
        taken.add(key)


@contextmanager
def staged() -> Iterator[Callable[[str | Path], Path]]:
    """Write several files, all or none: `stage(path)` gives the temporary path to write in place of `path`.

    The files move into place when the block ends. After an exception, earlier files are as they were.
    """
    moves: list[tuple[Path, Path]] = []
    asked: list[str | Path] = ["the output"]
    with _explained(asked), ExitStack() as cleanup:

        def stage(path: str | Path) -> Path:
            asked.append(path)
            target = _target(path)
            _remove_abandoned(target.parent)
            folder = tempfile.mkdtemp(prefix=_STAGE_PREFIX, dir=target.parent)
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            moves.append((Path(folder, Path(path).name), target))
            return moves[-1][0]

        yield stage
        _commit(moves)


@contextmanager
def _explained(paths: Sequence[str | Path]) -> Iterator[None]:
    """Blame a system error on whichever of `paths` is last by then."""
    try:
        yield
    except OSError as error:
        shown = Path(paths[-1])
        if shown.parent.name.startswith(_STAGE_PREFIX):
            shown = shown.parent.parent / shown.name
        raise LevelSegError(
            f"Cannot write '{shown}': {error.strerror or 'the write failed'}. "
            "Check the folder, its permissions and its free space."
        ) from error


def _target(path: str | Path) -> Path:
    """The file that writing to `path` changes: a link stays a link."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise LevelSegError(f"Cannot write '{path}': its folder does not exist. Create the folder first.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise LevelSegError(f"Cannot write '{path}': it is a folder, a device or read-only. Choose another name.")
    return target


def _belongs_to(target: Path, source: Path) -> bool:
    if source.is_dir():
        return suffix_of(target) == ".dcm" and target.is_relative_to(source.resolve())
    return source.exists() and target.samefile(source)


def _remove_abandoned(folder: Path) -> None:
    """A killed process cannot clear its own stage."""
    for stage in folder.glob(f"{_STAGE_PREFIX}*"):
        with suppress(OSError):
            if time.time() - stage.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(stage)


def _commit(moves: Sequence[tuple[Path, Path]]) -> None:
    earlier = {}
    for temporary, target in moves:
        # A full disk may show only now, and a power cut must not leave an empty file under the final name.
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            with suppress(OSError):  # Some network shares have no modes.
                shutil.copymode(target, temporary)
            if len(moves) > 1:
                earlier[target] = _keep(target, temporary.parent / f"{_STAGE_PREFIX}earlier")
    try:
        for temporary, target in moves:
            os.replace(temporary, target)
    except BaseException:
        for temporary, target in moves:
            if len(moves) == 1 or temporary.exists():
                break
            if target in earlier:
                os.replace(earlier[target], target)
            else:
                target.unlink()
        raise


def _keep(file: Path, copy: Path) -> Path:
    try:
        os.link(file, copy)
    except OSError:  # FAT and many shares have no hard links.
        shutil.copy2(file, copy)
    return copy
