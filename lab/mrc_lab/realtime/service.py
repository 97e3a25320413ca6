"""A small one-threaded server for the lab's own processes: requests, readable files and timers."""

import heapq
import itertools
import logging
import selectors
import socket
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from mrc_fabric import MrcError
from mrc_host.channel import Channel, Unreachable, answer, listen

Operations = Mapping[str, Callable[..., Any]]

_SEND_TIMEOUT = 5

_log = logging.getLogger(__name__)


class Service:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def call_after(self, delay: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), action))

    def watch(self, readable: Any, action: Callable[[], None]) -> None:
        self._selector.register(readable, selectors.EVENT_READ, action)

    def unwatch(self, readable: Any) -> None:
        self._selector.unregister(readable)

    def serve(self, path: Path, operations: Operations) -> NoReturn:
        listener = listen(path)
        self.watch(listener, partial(self._accept, listener, operations))
        while True:
            wait = max(self._timers[0][0] - time.monotonic(), 0) if self._timers else None
            for key, _ in self._selector.select(wait):
                _attempt(key.data)
            # Only those due by now: timers that fall behind must not shut requests out.
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                _attempt(heapq.heappop(self._timers)[2])

    def _accept(self, listener: socket.socket, operations: Operations) -> None:
        connection, _ = listener.accept()
        connection.settimeout(_SEND_TIMEOUT)
        self.watch(connection, partial(self._answer, Channel(connection, "the client"), operations))

    def _answer(self, channel: Channel, operations: Operations) -> None:
        try:
            for request in channel.read():
                channel.socket.sendall(answer(request, operations))
        except (Unreachable, OSError):
            self.unwatch(channel.socket)
            channel.close()


def _attempt(action: Callable[[], None]) -> None:
    """The whole lab ends with its supervisor, so one failed action must not end that."""
    try:
        action()
    except (MrcError, OSError) as error:
        _log.error("%s", error)
