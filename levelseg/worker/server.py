"""The worker's loop. One thread listens, so that a cancellation or the client's death is noticed in mid-run."""

import os
import queue
import shutil
import socket
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from levelseg.errors import Cancelled, LevelSegError
from levelseg.worker import install, tasks
from levelseg.worker.channel import Channel
from levelseg.worker.protocol import Answer, Cancel, Forget, Hello, Request
from levelseg.worker.reporter import Reporter
from levelseg.worker.sessions import Sessions


def serve(port: int, secret: str, scratch: str) -> NoReturn:
    """Answer the client on this computer's `port` until it goes. Temporary files go to `scratch`, and go with it."""
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(secret.encode())
    Path(scratch).mkdir(0o700)
    tempfile.tempdir = scratch
    _Server(Channel(connection), Path(scratch)).run()


class _Server:
    def __init__(self, channel: Channel, scratch: Path) -> None:
        self._channel, self._scratch = channel, scratch
        self._orders: queue.SimpleQueue[tuple[Request | Forget, threading.Event]] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._sessions = Sessions()

    def run(self) -> NoReturn:
        self._send(Hello(os.getpid()))
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            self._obey(*self._orders.get())

    def _obey(self, order: Request | Forget, cancelled: threading.Event) -> None:
        if isinstance(order, Forget):
            self._sessions = Sessions()
        else:
            self._send(self._answer(order, Reporter(self._send, cancelled)))

    def _answer(self, request: Request, reporter: Reporter) -> Answer:
        try:
            held = [self._sessions.hold(request.inputs)] if request.inputs else []
            reporter.check()
            return Answer(getattr(tasks, request.task)(reporter, *held, **request.arguments))
        except Cancelled:
            return Answer(error="Cancelled.")
        except LevelSegError as error:
            return Answer(error=str(error))
        except MemoryError:
            return Answer(error="There is not enough memory. Crop the volume, or close other programs.")
        except Exception as error:
            message = f"LevelSeg failed unexpectedly ({type(error).__name__}). Slicer's error log has the details."
            return Answer(error=message, trace=traceback.format_exc())

    def _send(self, message: Any) -> None:
        with self._sending, suppress(OSError):  # The listener deals with a client that is gone.
            self._channel.post(message)
            while self._channel.outbox:
                self._channel.write()

    def _listen(self) -> None:
        cancelled, inbox = threading.Event(), self._channel.inbox
        try:
            while True:
                self._channel.read()
                while inbox:
                    if isinstance(inbox[0], Request):
                        cancelled = threading.Event()
                    if isinstance(inbox[0], Cancel):
                        inbox.popleft()
                        cancelled.set()
                    else:
                        self._orders.put((inbox.popleft(), cancelled))
        except MemoryError:
            traceback.print_exc()
        finally:
            install.stop_pip()
            for _ in range(3):  # The job's thread may be adding files meanwhile.
                shutil.rmtree(self._scratch, ignore_errors=True)
            os._exit(0)
