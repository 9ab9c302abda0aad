"""Messages over a socket. Arrays travel beside the pickle, uncopied, and never touch the disk.

Both ends are ours: the client reads nothing from a caller that has not shown its secret.
"""

import pickle
import socket
import struct
from collections import deque
from collections.abc import Generator
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<Q")


class Channel:
    """One end of a connection. On a non-blocking socket, `write` and `read` may raise BlockingIOError."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.inbox: deque[Any] = deque()
        self.outbox: deque[memoryview] = deque()
        self._gaps = self._parse()
        self._gap = next(self._gaps)

    def post(self, message: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(message, 5, buffer_callback=buffers.append)
        parts = [memoryview(body), *(buffer.raw() for buffer in buffers)]
        header = struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts))
        self.outbox.extend(part for part in (memoryview(header), *parts) if len(part))

    def write(self) -> None:
        """Send some of the outbox."""
        sent = self.socket.send(self.outbox[0][: 1 << 22])
        self.outbox[0] = self.outbox[0][sent:]
        if not len(self.outbox[0]):
            self.outbox.popleft()

    def read(self) -> None:
        """Receive some bytes; whole messages land in the inbox."""
        count = self.socket.recv_into(self._gap)
        if not count:
            raise ConnectionResetError
        self._gap = self._gap[count:]
        while not len(self._gap):
            self._gap = next(self._gaps)

    def _parse(self) -> Generator[memoryview, None, None]:
        """Yields the next buffer to fill."""
        while True:
            count = bytearray(_LENGTH.size)
            yield memoryview(count)
            lengths = bytearray(_LENGTH.size * _LENGTH.unpack(count)[0])
            yield memoryview(lengths)
            parts = [np.empty(length, np.uint8).data for (length,) in _LENGTH.iter_unpack(lengths)]
            yield from parts
            self.inbox.append(pickle.loads(parts[0], buffers=parts[1:]))
            del parts
