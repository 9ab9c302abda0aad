"""How kernels are compiled, spread over the cores and timed.

Kernels release the GIL and run on a plain thread pool. Unlike numba's `parallel=True`, that compiles quickly,
is safe when several threads call it, and does not spin while other processes need the cores.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from levelseg.kernels.cache import cache_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Value = TypeVar("Value")

# Everything that vector code needs, but NaN and infinity keep their meaning.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_state = threading.local()


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. The cache misses edits to a callee in another file."""
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    if not numba.config.DISABLE_JIT:
        cache_on_disk(compiled)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A helper of kernels, compiled into its callers."""
    return cast(Function, numba.njit(function, forceinline=True, fastmath=_FAST_MATH, error_model="numpy"))


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS; one inside a task that is already shared out."""
    return 1 if getattr(_state, "busy", False) else getattr(_state, "limit", numba.config.NUMBA_NUM_THREADS)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Use at most `count` threads for the kernels that this thread calls."""
    before = getattr(_state, "limit", numba.config.NUMBA_NUM_THREADS)
    _state.limit = count
    try:
        yield
    finally:
        _state.limit = before


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, because a forked child inherits no threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "levelseg")


def each(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """`[function(item) for item in items]`, on all cores."""
    tasks = list(items)
    helpers = min(thread_count(), len(tasks)) - 1
    if helpers < 1:
        return [function(task) for task in tasks]
    values: list[Any] = [None] * len(tasks)
    queue = iter(range(len(tasks)))

    def work() -> None:
        _state.busy = True
        try:
            for index in queue:
                values[index] = function(tasks[index])
        finally:
            _state.busy = False
            list(queue)  # After a failure, the other threads start nothing more.

    futures = [_pool(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return values


def split(function: Callable[..., Any], count: int, *arguments: Any) -> None:
    """Call `function(*arguments, start, stop)` over parts of `range(count)`, on all cores.

    Each index must write its own output, so that the result does not depend on the number of threads.
    """
    parts = min(count, 1 if thread_count() == 1 else 2 * thread_count())
    if parts > 1:
        function(*arguments, 0, 0)  # Loads the kernel while no thread computes, so `stopwatch` can tell them apart.
    each(lambda part: function(*arguments, count * part // parts, count * (part + 1) // parts), range(parts))


@dataclass
class Timing:
    seconds: float = 0.0
    loading_kernels: float = 0.0


class _CompileListener(event.Listener):
    def __init__(self, announce: Callable[[], None] | None) -> None:
        self._announce = announce

    def on_start(self, _: event.Event) -> None:
        announce, self._announce = self._announce, None
        if announce:
            announce()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def stopwatch(on_compile: Callable[[], None] | None = None) -> Iterator[Timing]:
    """Time a block's computing apart from loading or compiling kernels; `on_compile` announces a slow first run."""
    timing, loading = Timing(), event.TimingListener()
    start = time.perf_counter()
    with (
        event.install_listener("numba:compiler_lock", loading),
        event.install_listener("numba:compile", _CompileListener(on_compile)),
    ):
        yield timing
    timing.loading_kernels = loading.duration if loading.done else 0.0
    timing.seconds = time.perf_counter() - start - timing.loading_kernels
