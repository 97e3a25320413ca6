"""Requests and replies over a Unix socket, as one JSON object a line."""

import json
import os
import socket
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mrc_fabric import InputError, MrcError
from mrc_fabric.errors import describe_os_error
from mrc_fabric.plugins import PluginError, blaming_plugins

Json = dict[str, Any]

ANSWER_SECONDS = 15.0

_MAX_LINE = 64 * 2**20


class Unreachable(MrcError):
    """The other process is not there, has gone, or does not answer."""


class Channel:
    def __init__(self, connection: socket.socket, name: str) -> None:
        self.socket = connection
        self.name = name
        self.events: deque[Json] = deque()  # What arrived unasked while a call waited.
        self.descriptors: deque[int] = deque()
        self._partial = bytearray()

    @classmethod
    def connect(cls, path: Path, name: str) -> "Channel":
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(ANSWER_SECONDS)
        try:
            with _short_name(path) as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, BlockingIOError):  # Its backlog is full.
                raise Unreachable(f"{name} does not answer") from None
            raise Unreachable(f"{name} is not running ({error.strerror})") from None
        return cls(connection, name)

    def close(self) -> None:
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def call(
        self,
        operation: str,
        *,
        timeout: float | None = None,
        attach: Sequence[int] = (),
        **arguments: Any,
    ) -> Any:
        request = encode({"operation": operation, "arguments": arguments})
        timeout = timeout or ANSWER_SECONDS
        try:
            self.socket.settimeout(timeout)
            sent = socket.send_fds(self.socket, [request], attach) if attach else 0
            self.socket.sendall(request[sent:])
            replies: list[Json] = []
            while not replies:
                for message in self.read():
                    (self.events if "event" in message else replies).append(message)
        except TimeoutError:
            self.close()  # A late reply would be taken for the next call's.
            raise Unreachable(f"{self.name} did not answer in {timeout:g} s") from None
        except OSError:
            raise Unreachable(f"{self.name} has stopped") from None
        if "error" in replies[0]:
            raise (InputError if replies[0]["bad_input"] else MrcError)(replies[0]["error"])
        return replies[0]["result"]

    def read(self) -> list[Json]:
        """Reads once, and returns the messages that are now whole."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 2**16, 1)
        except ConnectionError:
            data, descriptors = b"", []
        self.descriptors += descriptors
        if not data or len(self._partial) > _MAX_LINE:
            raise Unreachable(f"{self.name} has stopped")
        self._partial += data
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        try:
            messages = [json.loads(line) for line in lines]
        except (ValueError, RecursionError):
            raise Unreachable(f"{self.name} sent something that is not JSON") from None
        for message in messages:
            if isinstance(message, dict) and "plugin_error" in message:
                raise PluginError(f"{self.name} has stopped: {message['plugin_error']}")
        return messages


def encode(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"


def answer(request: Json, operations: Mapping[str, Callable[..., Any]]) -> bytes:
    """Carries out one request. Whatever is wrong with it goes back to the caller."""
    try:
        with blaming_plugins():
            return encode({"result": operations[request["operation"]](**request["arguments"])})
    except PluginError:
        raise  # The transport's state can no longer be trusted, so the agent must end.
    except MrcError as error:
        return encode({"error": str(error), "bad_input": isinstance(error, InputError)})
    except OSError as error:
        return encode({"error": describe_os_error(error), "bad_input": False})
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        return encode({"error": f"the request failed: {error!r}", "bad_input": False})


def listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with _short_name(path) as address:
        listener.bind(address)
    listener.listen(1024)
    return listener


@contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """A socket's address holds only 107 bytes, so name its folder by a descriptor."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
