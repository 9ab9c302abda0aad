"""Run cases on this computer: as many at once as its cores and its memory allow."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress

from levelseg.batch.case import Outcome, Task
from levelseg.batch.child import Child
from levelseg.batch.memory import available_bytes
from levelseg.errors import LevelSegError
from levelseg.io.series import files_under
from levelseg.kernels.runtime import thread_count

_MEMORY_MARGIN = 1.3


def cases_at_once(cores: int, memory: int, peak: int) -> int:
    """Until a case has shown its `peak` of memory, cases run one at a time. That also compiles kernels only once."""
    return max(1, min(cores, int(memory / (_MEMORY_MARGIN * peak)))) if peak else 1


def run_locally(tasks: Sequence[Task], jobs: int | None = None) -> Generator[Outcome, None, None]:
    """Outcomes as they come. The largest case goes first, so that its memory stands for that of the others."""
    cores, memory, peak = thread_count(), available_bytes(), 0
    waiting = deque(sorted(tasks, key=_bytes_on_disk, reverse=True))
    running: dict[Future[Outcome], tuple[Task, Child, bool]] = {}
    crowded_out: list[Task] = []
    idle: list[Child] = []
    with ThreadPoolExecutor(cores) as pool, ExitStack() as children:

        def start(task: Task, at_once: int) -> None:
            child = idle.pop() if idle else children.enter_context(Child())
            running[pool.submit(child.run, task, cores // at_once)] = task, child, at_once > 1

        while waiting or running or crowded_out:
            at_once = min(cases_at_once(cores, memory, peak), jobs or cores, len(waiting) + len(running))
            while waiting and len(running) < at_once:
                start(waiting.popleft(), at_once)
            if not running:
                start(crowded_out.pop(), 1)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                (task, child, shared), outcome = running.pop(future), future.result()
                peak = max(peak, outcome.peak_bytes)
                if not outcome.killed:
                    idle.append(child)
                # Short of memory, the system may kill any case, so one that had company gets a turn alone.
                if outcome.killed and shared:
                    crowded_out.append(task)
                else:
                    yield outcome


def _bytes_on_disk(task: Task) -> int:
    with suppress(OSError, LevelSegError):  # The case itself will name the trouble.
        return sum(file.stat().st_size for file in files_under(task.source))
    return 0
