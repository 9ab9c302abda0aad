"""One measurement in a process of its own, so that its peak memory is its own. Reading that peak needs Linux."""

import json
import os
import pickle
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

Figures = dict[str, Any]

ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_REPEATS, _ENOUGH_SECONDS = 3, 0.5


def in_child(function: Callable[..., Figures], arguments: Sequence[Any], environment: Mapping[str, str]) -> Figures:
    """What `function(*arguments)` returns in a new interpreter, with the `peak` bytes unless it gives its own."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        words = [sys.executable, "-m", "benchmarks.speed.child", str(answer)]
        request = pickle.dumps((function, arguments))
        subprocess.run(words, input=request, stdout=sys.stderr, env=os.environ | dict(environment), check=True)
        return json.loads(answer.read_text(encoding="utf-8"))


def peak_bytes(process: int | str = "self") -> int:
    """Unlike `ru_maxrss`, this does not start from the size of the parent."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text(encoding="utf-8"))[0])


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeated(trial: Callable[[], Mapping[str, float]]) -> Figures:
    """The medians of a trial's timings. A slow trial runs only once."""
    trials = [trial()]
    while len(trials) < _REPEATS and trials[0]["seconds"] < _ENOUGH_SECONDS:
        trials.append(trial())
    return {key: statistics.median(timings[key] for timings in trials) for key in trials[0]}


def timed(work: Callable[[], object]) -> float:
    return repeated(lambda: {"seconds": seconds_of(work)})["seconds"]


def command(*words: str | Path) -> Figures:
    """Run `levelseg`. Its peak starts from its parent's size, so call this in a child that has imported little."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "levelseg", *words], capture_output=True, text=True, encoding="utf-8")
    wall = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(done.stderr)
    report = json.loads(Path(words[-1]).read_text(encoding="utf-8")) if "--report" in words[-2:] else {}
    peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return {"wall": wall, "seconds": report.get("seconds", wall), "peak": peak, "compiled": "Compiling" in done.stderr}


def _answer() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    figures = function(*arguments)
    Path(sys.argv[1]).write_text(json.dumps({"peak": peak_bytes()} | figures), encoding="utf-8")


if __name__ == "__main__":
    _answer()
