"""Simulated wires, switches and hosts."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from mrc_bmv2.embedded.datapath import Datapath, Queued, State
from mrc_bmv2.launch import PRIORITY_QUEUES
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_host.transport import AnyTransport
from mrc_host.work import Completion
from mrc_lab.sim.clock import Clock


@dataclass(slots=True)
class Wire:
    """One direction of a link."""

    clock: Clock
    byte_time: float
    delay: float
    random: Callable[[], float]
    deliver: Callable[[bytes], None]
    record: Callable[[float, bytes], None] | None = None
    loss: float = 0.0
    free_at: float = 0.0

    def send(self, frame: bytes) -> None:
        start = self.occupy(len(frame))
        if self.loss and self.random() < self.loss:
            return
        if self.record:
            self.record(start, frame)
        self.clock.call_at(self.free_at + self.delay, self.deliver, frame)

    def occupy(self, size: int) -> float:
        start = max(self.free_at, self.clock.now)
        self.free_at = start + (size + WIRE_OVERHEAD) * self.byte_time
        return start


@dataclass(slots=True)
class _Port:
    number: int
    wire: Wire
    waiting: list[tuple[int, int, float, int, State]] = field(default_factory=list)
    depths: list[int] = field(default_factory=lambda: [0] * PRIORITY_QUEUES)
    service_due: bool = False


class SimSwitch:
    """Each port has one byte rate for all its queues, and serves them in strict priority."""

    def __init__(
        self, clock: Clock, boot: Callable[[], Datapath], wire_at: Callable[[int], Wire]
    ) -> None:
        self.datapath: Datapath | None = None  # Booted by its first frame: many see none.
        self._on = True
        self._clock = clock
        self._boot = boot
        self._wire_at = wire_at
        self._ports: dict[int, _Port] = {}
        self._order = itertools.count()

    @property
    def idle(self) -> bool:
        return not any(port.waiting for port in self._ports.values())

    def set_power(self, on: bool) -> None:
        self._on = on
        self.datapath = None
        for port in self._ports.values():
            port.waiting.clear()
            port.depths = [0] * PRIORITY_QUEUES

    def receive(self, port: int, frame: bytes) -> None:
        if self._on:
            if self.datapath is None:
                self.datapath = self._boot()
            self._enqueue(self.datapath.ingress(frame, port, self._clock.now))

    def _enqueue(self, packets: Iterable[Queued]) -> None:
        now = self._clock.now
        for number, priority, state in packets:
            if (port := self._ports.get(number)) is None:
                port = self._ports[number] = _Port(number, self._wire_at(number))
            heapq.heappush(
                port.waiting, (-priority, next(self._order), now, port.depths[priority], state)
            )
            port.depths[priority] += 1
            if not port.service_due:
                if port.wire.free_at <= now:
                    self._serve(port)
                else:
                    self._serve_later(port)

    def _serve(self, port: _Port) -> None:
        port.service_due = False
        if not port.waiting or self.datapath is None:
            return
        rank, _, enqueued_at, depth_in, state = heapq.heappop(port.waiting)
        port.depths[-rank] -= 1
        frame, more = self.datapath.egress(
            state, port.number, enqueued_at, depth_in, port.depths[-rank], self._clock.now
        )
        if frame is None:
            port.wire.occupy(0)  # So that time passes even if a program recirculates for ever.
        else:
            port.wire.send(frame)
        if port.waiting:
            self._serve_later(port)
        if more:
            self._enqueue(more)

    def _serve_later(self, port: _Port) -> None:
        port.service_due = True
        self._clock.call_at(port.wire.free_at, self._serve, port)


class SimHost:
    def __init__(
        self, clock: Clock, endpoint: AnyTransport, on_completion: Callable[[Completion], None]
    ) -> None:
        self.endpoint = endpoint
        self.wires: Sequence[Wire] = ()
        self._clock = clock
        self._on_completion = on_completion
        self._wake_at = math.inf

    def receive(self, plane: int, frame: bytes) -> None:
        self.endpoint.receive(plane, frame, self._clock.now)
        self.poll()

    def poll(self) -> None:
        endpoint, now = self.endpoint, self._clock.now
        for plane, frame in endpoint.poll(now):
            self.wires[plane].send(frame)
        deadline = max(endpoint.deadline(), now)
        if deadline < self._wake_at:
            self._wake_at = deadline
            self._clock.call_at(deadline, self._wake)
        while endpoint.completions:
            self._on_completion(endpoint.completions.popleft())

    def _wake(self) -> None:
        if self._wake_at <= self._clock.now:  # Otherwise an earlier wake has replaced this one.
            self._wake_at = math.inf
            self.poll()
