import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from levelseg.errors import Cancelled
from levelseg.kernels.runtime import each, split, stopwatch, thread_count, threads


@pytest.mark.parametrize("limit", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 3, 101])
def test_split_visits_each_index_once(limit, count):
    def visit(visits, start, stop):
        visits[start:stop] += 1

    visits = np.zeros(count, int)
    with threads(limit):
        split(visit, count, visits)
    assert visits.tolist() == [1] * count


def test_tasks_run_side_by_side_and_do_not_share_out_again():
    both = threading.Barrier(2, timeout=30)
    before = thread_count()

    def task(name):
        both.wait()
        return name, thread_count()

    with threads(2):
        assert each(task, "ab") == [("a", 1), ("b", 1)]
        assert thread_count() == 2
    assert thread_count() == before


def test_several_threads_may_call_at_once():
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda n: each(lambda m: n * m, range(50)), range(8)))
    assert found == [[n * m for m in range(50)] for n in range(8)]


@pytest.mark.parametrize("failing", range(4))
def test_a_failure_reaches_the_caller(failing):
    def task(number):
        if number == failing:
            raise Cancelled

    with threads(2), pytest.raises(Cancelled):
        each(task, range(4))


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_compiling_is_announced_once_and_timed_apart():
    function, announcements = numba.njit(lambda x: x + 1), []
    with stopwatch(lambda: announcements.append("cold")) as cold:
        function(1), function(1.0)
    with stopwatch(lambda: announcements.append("warm")) as warm:
        function(1)
    assert announcements == ["cold"]
    assert cold.loading_kernels > 0 == warm.loading_kernels
