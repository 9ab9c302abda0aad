"""A process that does one case after another, so that a crash costs one case and not the batch.

It is a plain subprocess, because Dask's workers are daemons, which `multiprocessing` allows no children.
"""

import _thread
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import IO, Self, cast

from levelseg.batch.case import Outcome, Task, process
from levelseg.batch.memory import peak_bytes
from levelseg.errors import LevelSegError
from levelseg.io.cases import CHOICE_FILE

_SECONDS_TO_CLEAN_UP = 5
_EXAMPLES = {"boxes": "image=N", "tumor": "t1c=N and so on"}


class Child:
    """The parent's end of such a process."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # Libraries' own threads would compete with the other cases.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self._tasks, self._outcomes = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    def run(self, task: Task, threads: int) -> Outcome:
        """After an outcome that says `killed`, this child is gone."""
        try:
            pickle.dump((task, threads), self._tasks)
            self._tasks.flush()
            return cast(Outcome, pickle.load(self._outcomes))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            error = f"Its process died ({cause}). It may have run out of memory: crop the scan, or use more memory."
            return Outcome(task.name, error=error, killed=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._tasks.close()
        try:
            self._process.wait(_SECONDS_TO_CLEAN_UP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._outcomes.close()


def run_alone(task: Task) -> Outcome:
    """Do a case on one core, in a process of its own."""
    with Child() as child:
        return child.run(task, threads=1)


def serve() -> None:
    """The child's end. When its input closes, also because the parent was killed, it drops its case and exits."""
    outcomes = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits an ignored one.
    tasks: queue.SimpleQueue[tuple[Task, int] | None] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            _thread.interrupt_main()
            tasks.put(None)
            time.sleep(_SECONDS_TO_CLEAN_UP)
            os._exit(1)

    try:
        threading.Thread(target=listen, daemon=True).start()
        for task, threads in iter(tasks.get, None):
            pickle.dump(_attempt(task, threads), outcomes)
            outcomes.flush()
    finally:
        os._exit(0)


def _attempt(task: Task, count: int) -> Outcome:
    from levelseg.kernels.runtime import threads

    try:
        with threads(count):
            outcome = process(task)
    except LevelSegError as error:
        advice = f"\n  In a batch, write the choice into the case's {CHOICE_FILE}: {_EXAMPLES[task.method.job]}"
        return Outcome(task.name, error=str(error) + advice * ("with --series" in str(error)))
    except Exception as error:
        return Outcome(task.name, error=f"{type(error).__name__}: {error}")
    return outcome if outcome.skipped else replace(outcome, peak_bytes=peak_bytes())
