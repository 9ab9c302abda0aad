"""One worker process, and the connection to it, which never blocks for longer than the caller allows."""

import json
import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import levelseg
from levelseg.worker.channel import Channel
from levelseg.worker.protocol import Hello

_PACKAGE = Path(levelseg.__file__).parent
_TRANSFER_SECONDS = 0.02
_LULL_SECONDS = 0.002
_PARTING_SECONDS = 0.1


class Process:
    """The worker calls back on a loopback port, which closes once it has shown its secret.

    It ends itself when the connection closes, so it does not outlive a Slicer that is killed.
    """

    def __init__(self, python: str, paths: Sequence[Path]) -> None:
        self.id: int | None = None
        self.scratch = Path(tempfile.gettempdir(), f"levelseg-{secrets.token_hex(8)}")
        self._secret = secrets.token_hex(32)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._callers: list[socket.socket] = []
        self._channel: Channel | None = None
        self._unsent: list[Any] = []
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        configuration = {
            "paths": [str(path) for path in (*paths, _PACKAGE.parent)],
            "port": self._listener.getsockname()[1],
            "secret": self._secret,
            "scratch": str(self.scratch),
        }
        self._launcher = subprocess.Popen(
            [python, "-P", "-X", "faulthandler", str(_PACKAGE / "worker" / "start.py")],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            env=os.environ | {"LEVELSEG_WORKER": json.dumps(configuration)},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            start_new_session=True,  # A signal to Slicer's whole process group must leave it time to tidy up.
        )

    @property
    def alive(self) -> bool:
        return self._launcher.poll() is None

    def post(self, message: Any) -> None:
        if self._channel:
            self._channel.post(message)
            deadline = time.monotonic() + _TRANSFER_SECONDS
            with suppress(OSError):  # `receive` sends the rest, and reports a broken connection.
                while self._channel.outbox and time.monotonic() < deadline:
                    self._channel.write()
        else:
            self._unsent.append(message)

    def receive(self, patience: float) -> Any:
        """The next message, or None after `patience` seconds of silence. Raises OSError if the worker is gone."""
        channel = self._channel or self._admit(patience)
        if channel is None:
            return None
        deadline = time.monotonic() + patience + _TRANSFER_SECONDS
        while not channel.inbox and time.monotonic() < deadline:
            readable, writable, _ = select.select(
                [channel.socket], [channel.socket] * bool(channel.outbox), [], patience
            )
            if not (readable or writable):
                break
            patience = _LULL_SECONDS
            with suppress(BlockingIOError):
                (channel.read if readable else channel.write)()
        message = channel.inbox.popleft() if channel.inbox else None
        if isinstance(message, Hello):
            self.id, message = message.process, None
        return message

    def stop(self) -> str:
        """End the worker, and return the last that it printed."""
        for connection in (self._listener, *self._callers):
            connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(_PARTING_SECONDS)
        if self.alive:
            if self.id:
                with suppress(OSError):
                    os.kill(self.id, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._launcher.kill()
            self._launcher.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)
        with self._output as output:
            output.seek(0)
            return output.read()[-4000:].decode("utf-8", "replace")

    def _admit(self, patience: float) -> Channel | None:
        select.select([self._listener, *self._callers], [], [], patience)
        with suppress(BlockingIOError):
            self._callers.append(self._listener.accept()[0])
            self._callers[-1].setblocking(False)
        secret = self._secret.encode()
        for caller in self._callers:
            with suppress(OSError):
                if secrets.compare_digest(caller.recv(len(secret), socket.MSG_PEEK), secret):
                    caller.recv(len(secret))
                    self._listener.close()
                    self._channel = Channel(caller)
                    while self._unsent:
                        self.post(self._unsent.pop(0))
                    return self._channel
        if not self.alive:
            raise ConnectionRefusedError
        return None
