"""Jobs, and the long-lived worker that does them in turn. Nothing here needs Qt: someone has to call `poll`."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from slicer.i18n import tr as _

from levelseg.errors import Cancelled, LevelSegError
from levelseg.worker.protocol import Answer, Cancel, Forget, Kind, Request, Update
from LevelSegLib.packages import Packages
from LevelSegLib.process import Process

Value = TypeVar("Value")

_GRACE_SECONDS = 0.7
_log = logging.getLogger(__name__)


class Job(Generic[Value]):
    """A request on its way. Once it is `done`, it has either a `value` or an `error`."""

    def __init__(self, worker: "Worker", request: Request, finish: Callable[[Any], Value]) -> None:
        self.request = request
        self.update = Update(0.0, "")
        self.done = False
        self.value: Value | None = None
        self.error: Exception | None = None
        self.wanted: Callable[[], bool] = lambda: True
        self._worker, self._finish = worker, finish
        self._on_update: list[Callable[[Update], object]] = []
        self._on_done: list[Callable[[Job[Value]], object]] = []

    def on_update(self, callback: Callable[[Update], object]) -> None:
        self._on_update.append(callback)

    def on_done(self, callback: Callable[["Job[Value]"], object]) -> None:
        """Called once, with the job, however it ends."""
        if self.done:
            callback(self)
        else:
            self._on_done.append(callback)

    def wait(self) -> Value:
        """Block until the job ends; return its value or raise its error."""
        try:
            while not self.done:
                self._worker.poll(0.05)
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return self.value  # type: ignore[return-value]

    def cancel(self, force: bool = True) -> None:
        """End the job now. With `force`, a worker that does not stop soon is replaced, and its sessions are lost."""
        if not self.done:
            self._worker.withdraw(self, _GRACE_SECONDS if force else math.inf)
            self.end(Cancelled())

    def report(self, update: Update) -> None:
        self.update = update
        for callback in self._on_update:
            callback(update)

    def conclude(self, answer: Answer) -> None:
        if answer.trace:
            _log.error(answer.trace)
        try:
            if answer.error:
                raise LevelSegError(answer.error)
            self.value = self._finish(answer.value)
        except Exception as error:
            if not isinstance(error, LevelSegError):
                _log.exception("A result could not be put into the scene")
            self.end(error)
        else:
            self.end(None)

    def end(self, error: Exception | None) -> None:
        self.done, self.error = True, error
        callbacks, self._on_done, self._on_update = self._on_done, [], []
        for callback in callbacks:
            callback(self)


class Worker:
    """Starts `python` when there is work, and again after it dies. Without `packages`, that Python has its own."""

    def __init__(self, python: str, packages: Packages | None = None) -> None:
        self.python, self.packages = python, packages
        self.process: Process | None = None
        self.on_work: Callable[[], object] = lambda: None
        self._waiting: deque[Job[Any]] = deque()
        self._running: Job[Any] | None = None
        self._deadline = math.inf
        self._held: dict[Kind, Hashable] = {}
        self._warmed: set[Kind] = set()

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    @property
    def installed(self) -> bool:
        return self.packages is None or self.packages.installed

    def submit(self, request: Request, finish: Callable[[Any], Value]) -> Job[Value]:
        """Queue a request. `finish` turns its answer into the job's value, within `poll`."""
        if not self.installed:
            raise LevelSegError(_("LevelSeg's packages are not installed. Open one of its modules and install them."))
        return self._enqueue(Job(self, request, finish))

    def install(self, wheels: Path | None = None) -> Job[None]:
        """Fill the private folder from the network, or from a folder of wheels. The caller gets the user's consent."""
        if self.packages is None or self.packages.installed:
            raise LevelSegError(_("The packages are installed already."))
        arguments = {"requirements": self.packages.requirements, "folder": self.packages.folder, "wheels": wheels}
        return self._enqueue(Job(self, Request("install_packages", arguments), self._on_installed))

    def warm(self, kind: Kind) -> None:
        """Start the worker and load one job's kernels, unless real work comes first."""
        if self.installed and kind not in self._warmed and all(job.request.task == "warm" for job in self._open_jobs):
            self.submit(Request("warm", {"kind": kind}), lambda value: self._warmed.add(kind))

    def forget(self) -> None:
        """Drop the volumes that the worker holds."""
        self._held.clear()
        if self.process:
            self.process.post(Forget())

    def close(self) -> None:
        """Cancel everything and end the process."""
        for job in self._open_jobs:
            job.cancel()
        self._retire()

    def withdraw(self, job: Job[Any], grace: float) -> None:
        if job is self._running and self.process:
            self.process.post(Cancel())
        elif job in self._waiting:
            self._waiting.remove(job)
        # The grace also counts for a cancelled job that this one was waiting behind.
        if self._running and (self._running is job or self._running.done):
            self._deadline = min(self._deadline, time.monotonic() + grace)

    def poll(self, patience: float = 0.0) -> None:
        """Move the work on, and run the jobs' callbacks. Waits up to `patience` seconds for news."""
        for job in self._open_jobs:
            if not job.wanted():
                job.cancel(force=False)
        self._start_next()
        if not (self._running and self.process):
            return
        job = self._running
        try:
            message = self.process.receive(patience)
        except (OSError, MemoryError):
            _log.error("The LevelSeg worker ended. Its last output:\n%s", self._retire())
            message = Answer(
                error=_("The worker process stopped, perhaps for lack of memory. Nothing was changed. Try again.")
            )
        if isinstance(message, Answer):
            self._running, self._deadline = None, math.inf
            if not job.done:
                job.conclude(message)
            self._start_next()
        elif time.monotonic() > self._deadline:
            self._retire()
        elif message and not job.done:
            job.report(message)

    @property
    def _open_jobs(self) -> list[Job[Any]]:
        return [job for job in (self._running, *self._waiting) if job and not job.done]

    def _enqueue(self, job: Job[Value]) -> Job[Value]:
        for other in self._open_jobs:
            if other.request.task == "warm":
                other.cancel(force=False)
        if not self.busy and not (self.process and self.process.alive):
            self._launch()
        self._waiting.append(job)
        self._start_next()
        self.on_work()
        return job

    def _on_installed(self, value: None) -> None:
        """This process has imported Slicer's numpy; the next one finds the private folder first."""
        self._retire()

    def _launch(self) -> Process:
        self._retire()
        try:
            self.process = Process(self.python, [self.packages.folder] if self.packages and self.installed else [])
        except OSError as error:
            message = _("The worker process cannot start: {cause}. Check Slicer's installation.")
            raise LevelSegError(message.format(cause=error)) from None
        return self.process

    def _start_next(self) -> None:
        if self._running or not self._waiting:
            return
        job = self._waiting.popleft()
        try:
            process = self.process or self._launch()
        except LevelSegError as error:
            job.end(error)
            return
        request, self._running = job.request, job
        if inputs := request.inputs:
            if self._held.get(inputs.kind) == inputs.key:
                request = replace(request, inputs=replace(inputs, values=None))
            self._held[inputs.kind] = inputs.key
            self._warmed.add(inputs.kind)
        process.post(request)

    def _retire(self) -> str:
        """Stop the process, if there is one, and return its output."""
        process, self.process = self.process, None
        self._running, self._deadline = None, math.inf
        self._held.clear()
        self._warmed.clear()
        return process.stop() if process else ""
