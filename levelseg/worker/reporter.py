"""A request's progress callback: it cancels, and thins out what goes to the client."""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from levelseg.errors import Cancelled
from levelseg.progress import Step
from levelseg.volume import Volume, bounds
from levelseg.worker.protocol import Update

_UPDATE_SECONDS = 0.05
_FRAME_SECONDS = 0.08
_PACED_FRAMES = 40
_PREVIEW_VOXELS = 300_000


class Reporter:
    def __init__(self, send: Callable[[Update], None], cancelled: threading.Event) -> None:
        self.watch = False
        self._send, self._cancelled = send, cancelled
        self._step = Step(0.0, "")
        self._compiling = False
        self._sent_at = self._shown_at = -math.inf
        self._frames = 0

    def __call__(self, step: Step) -> None:
        self.check()
        preview = self._preview(step.preview) if self.watch and step.preview else None
        if preview or step.message != self._step.message or time.monotonic() > self._sent_at + _UPDATE_SECONDS:
            self._step, self._sent_at = Step(step.fraction, step.message), time.monotonic()
            self._send(Update(step.fraction, step.message, self._compiling, preview))

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def announce_compiling(self) -> None:
        self._compiling = True
        self._send(Update(self._step.fraction, self._step.message, compiling=True))

    def _preview(self, labels: Callable[[], Volume]) -> Volume | None:
        """The first frames hold the job back, or most runs would be over before the eye follows them."""
        early = self._shown_at + _FRAME_SECONDS - time.monotonic()
        if early > 0:
            if self._frames >= _PACED_FRAMES:
                return None
            self._cancelled.wait(early)
        volume = labels()
        if (window := bounds(volume.array)) is None:
            return None
        self._frames, self._shown_at = self._frames + 1, time.monotonic()
        used = volume.crop(window)
        voxel_mm = np.cbrt(used.array.size * used.spacing.prod() / _PREVIEW_VOXELS)
        coarse = used.crop(tuple(slice(None, None, math.ceil(voxel_mm / mm)) for mm in used.spacing))
        return coarse.with_array(np.ascontiguousarray(coarse.array != 0).view(np.uint8))
