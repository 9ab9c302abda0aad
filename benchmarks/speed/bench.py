"""Where a run keeps its inputs and measurements, so that a stopped one goes on."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.speed.child import Figures, in_child


@dataclass
class Bench:
    """With `again`, what earlier runs measured is measured anew when it is asked for."""

    data: Path
    patients: Path | None
    work: Path
    again: bool = False
    _fresh: set[str] = field(default_factory=set)

    def measure(
        self,
        title: str,
        function: Callable[..., Figures],
        *arguments: Any,
        environment: Mapping[str, str] | None = None,
        cold: bool = False,
    ) -> Figures:
        """A child's figures. One that had to compile is repeated, unless it is meant to start `cold`."""
        key, store = f"{title}: {function.__name__}", self.work / "measurements.json"
        known = json.loads(store.read_text(encoding="utf-8")) if store.exists() else {}
        if key not in known or (self.again and key not in self._fresh):
            print(key, file=sys.stderr, flush=True)
            known[key] = in_child(function, arguments, environment or {})
            if known[key].get("compiled") and not cold:
                known[key] = in_child(function, arguments, environment or {})
            self._fresh.add(key)
            unfinished = store.with_suffix(".tmp")
            unfinished.write_text(json.dumps(known, indent=1), encoding="utf-8")
            unfinished.replace(store)
        return known[key]

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder of inputs, which `make` fills once."""
        folder, unfinished = self.work / name, self.work / f"{name}.tmp"
        if not folder.exists():
            unfinished.mkdir(exist_ok=True)
            make(unfinished)
            unfinished.rename(folder)
        return folder
