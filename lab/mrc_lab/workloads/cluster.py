"""What a workload needs of an engine: a clock, memory on hosts, and QPs between them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from mrc_host.send_log import Departure
from mrc_host.work import Completion, QpStats, RemoteRegion

Handler = Callable[[Completion], None]


class Buffer(Protocol):
    @property
    def memory(self) -> memoryview: ...

    @property
    def remote(self) -> RemoteRegion: ...


class Qp(Protocol):
    """The end that writes."""

    @property
    def qpns(self) -> tuple[int, int]:
        """Its own, and the other end's."""

    def write(
        self, source: Any, span: range, target: RemoteRegion, at: int, immediate: int | None
    ) -> int:
        """Writes these bytes of a buffer of the same cluster. Returns the work id."""

    def stats(self) -> QpStats: ...

    def cut_log(self, times: Sequence[float]) -> None: ...

    def departures(self) -> list[Departure]: ...


class Cluster(ABC):
    def __init__(self) -> None:
        self.qps: list[Qp] = []
        self._handlers: dict[tuple[int, int], Handler] = {}

    @property
    @abstractmethod
    def now(self) -> float:
        """In seconds from the start of the run."""

    @abstractmethod
    def call_at(self, time: float, action: Callable[[], None]) -> None: ...

    @abstractmethod
    def allocate(self, host: int, size: int) -> Buffer: ...

    def connect(self, source: int, target: int, on_sent: Handler, on_arrived: Handler) -> Qp:
        qp = self._connect(source, target)
        self.qps.append(qp)
        self._handlers[source, qp.qpns[0]], self._handlers[target, qp.qpns[1]] = on_sent, on_arrived
        return qp

    def on_completion(self, host: int, completion: Completion) -> None:
        self._handlers[host, completion.qpn](completion)

    @abstractmethod
    def _connect(self, source: int, target: int) -> Qp: ...
