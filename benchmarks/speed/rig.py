"""Processes for a benchmark: fresh ones, in a network of their own, with their CPU time."""

import multiprocessing
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from mrc_fabric.interfaces import SOCKET_BUFFER
from mrc_lab.engines import namespace

Answer = TypeVar("Answer")

LARGEST_FRAME = 2**14

_ALL_PROTOCOLS = 3
_SO_RCVBUFFORCE = 33
_SCHEDULER_CLOCK = 2


def in_fresh_process(work: Callable[..., Answer], *arguments: Any) -> Answer:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def in_private_network(work: Callable[..., Answer], *arguments: Any) -> Answer:
    answer: Answer = in_fresh_process(_isolated, work, *arguments)
    return answer


@contextmanager
def running(main: Callable[[], object]) -> Iterator[Callable[[], float]]:
    """Runs `main` in a forked process, and gives a clock of the CPU time of all its threads."""

    def run() -> None:
        namespace.end_with_parent()
        main()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    assert process.pid
    clock = ~process.pid << 3 | _SCHEDULER_CLOCK  # As clock_getcpuclockid(3) makes it.
    try:
        yield lambda: time.clock_gettime(clock)
    finally:
        process.kill()
        process.join()


def raw_socket(interface: str) -> socket.socket:
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    try:
        raw.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, SOCKET_BUFFER)
    except PermissionError:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER)
    raw.bind((interface, _ALL_PROTOCOLS))
    return raw


def _isolated(work: Callable[..., Answer], *arguments: Any) -> Answer:
    namespace.isolate()
    return work(*arguments)
