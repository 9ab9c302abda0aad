"""Run cases on a Dask cluster whose workers share this computer's files."""

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from levelseg.batch.case import Outcome, Task
from levelseg.batch.child import run_alone
from levelseg.errors import LevelSegError

if TYPE_CHECKING:
    from distributed import Client


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise LevelSegError("--scheduler needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError):
        raise LevelSegError(f"No Dask scheduler answers at '{address}'. Check the address, and that it runs.") from None


def run_on_cluster(tasks: Sequence[Task], client: "Client") -> Generator[Outcome, None, None]:
    """Outcomes as they come. Dask gives the cases of a lost worker to another."""
    from distributed import as_completed

    # Dask would answer a pure task from an earlier run's memory, though the files have changed.
    futures = {client.submit(run_alone, task, pure=False): task for task in tasks}
    for future in as_completed(futures, loop=client.loop):
        try:
            outcome = future.result()
        except Exception as error:
            cause = f"The cluster could not run it ({type(error).__name__}). See the cluster's logs, and run again."
            outcome = Outcome(futures[future].name, error=cause)
        yield outcome
