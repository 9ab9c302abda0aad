"""Rows of figures, and their Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import psutil


@dataclass(frozen=True)
class Row:
    """`peak` is in bytes."""

    heading: ClassVar = ("Work", "Through", "Seconds", "Peak GiB", "Notes", "Goal")
    work: str
    through: str
    seconds: float
    peak: float | None = None
    notes: str = ""
    goal: str = ""

    def cells(self) -> Sequence[str]:
        peak = "" if self.peak is None else f"{self.peak / 2**30:.2f}"
        return self.work, self.through, rounded(self.seconds), peak, self.notes, self.goal


@dataclass(frozen=True)
class Line:
    """A row of another table than the main one."""

    heading: tuple[str, ...]
    values: Sequence[str]

    def cells(self) -> Sequence[str]:
        return self.values


def rounded(value: float) -> str:
    """Two significant digits, and no exponent."""
    return f"{value:.0f}" if value >= 10 else f"{float(f'{value:.2g}'):g}"


def beside(ours: float, peer: float, name: str) -> str:
    return f"{rounded(peer / ours)} times the speed of {name}"


def markdown(rows: Iterable[Row | Line]) -> str:
    """One table for each heading. A first cell that repeats the one above it is left empty."""
    tables: dict[tuple[str, ...], list[Sequence[str]]] = {}
    for row in rows:
        tables.setdefault(row.heading, []).append(row.cells())
    lines = []
    for heading, table in tables.items():
        lines += ["", _line(heading), "|---" * len(heading) + "|"]
        for above, (first, *others) in zip([heading, *table], table, strict=False):
            lines.append(_line(["" if first == above[0] else first, *others]))
    return "\n".join(lines)


def hardware() -> str:
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    name = next(iter(re.findall(r"model name\s*: (.*)", cpu)), platform.machine())
    vectors = next((f", {title}" for flag, title in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in cpu), "")
    cores, memory = len(psutil.Process().cpu_affinity() or ()), psutil.virtual_memory().total / 2**30
    libraries = ", ".join(f"{package} {version(package)}" for package in ("numba", "numpy"))
    return f"{name}, {cores} cores{vectors}, {memory:.0f} GiB; Linux, Python {platform.python_version()}, {libraries}."


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
