"""How much memory there is, and how much a case took."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def available_bytes() -> int:
    """What is free, within the limit of a container or of a cluster's job."""
    return min([psutil.virtual_memory().available, *_control_group_limits()])


def peak_bytes() -> int:
    """The most that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _control_group_limits() -> Iterator[int]:
    """Linux limits a process through its own group or any above it, in either version of the interface."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            group = Path(line.split(":", 2)[2])
            for level in (group, *group.parents):
                for pattern in ("/sys/fs/cgroup{}/memory.max", "/sys/fs/cgroup/memory{}/memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # No limit reads "max".
                        yield int(Path(pattern.format(level)).read_text(encoding="utf-8"))
