"""Simulated wires, switches and hosts."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from mrc_bmv2.embedded.datapath import Datapath, Queued, State
from mrc_bmv2.launch import PRIORITY_QUEUES
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_host.core.transport import AnyTransport
from mrc_host.core.work import Completion
from mrc_lab.engines.sim.clock import Clock


@dataclass(slots=True)
class Wire:
    """One direction of a link."""

    clock: Clock
    byte_time: float
    delay: float
    random: Callable[[], float]
    receive: Callable[[int, bytes], None] = lambda port, frame: None  # The far end's handler.
    far_port: int = 0
    record: Callable[[float, bytes], None] | None = None
    loss: float = 0.0
    free_at: float = 0.0

    def send(self, frame: bytes) -> None:
        clock = self.clock
        start = self.free_at if self.free_at > clock.now else clock.now
        self.free_at = end = start + (len(frame) + WIRE_OVERHEAD) * self.byte_time
        if self.loss and self.random() < self.loss:
            return
        if self.record:
            self.record(start, frame)
        clock.add(end + self.delay, (self.receive, self.far_port, frame))

    def pause(self) -> None:
        """Keeps the wire busy for the gap between two frames."""
        self.free_at = max(self.free_at, self.clock.now) + WIRE_OVERHEAD * self.byte_time


@dataclass(slots=True)
class _Port:
    number: int
    wire: Wire
    waiting: list[tuple[int, int, float, int, State]] = field(default_factory=list)
    depths: list[int] = field(default_factory=lambda: [0] * PRIORITY_QUEUES)
    service_due: bool = False


class _Ports(dict[int, _Port]):
    def __init__(self, wire_at: Callable[[int], Wire]) -> None:
        self._wire_at = wire_at

    def __missing__(self, number: int) -> _Port:
        port = self[number] = _Port(number, self._wire_at(number))
        return port


class SimSwitch:
    """Each port has one byte rate for all its queues, and serves them in strict priority."""

    def __init__(
        self, clock: Clock, boot: Callable[[], Datapath], wire_at: Callable[[int], Wire]
    ) -> None:
        self.datapath: Datapath | None = None  # It boots on its first frame, as many see none.
        self._on = True
        self._clock = clock
        self._boot = boot
        self._ports = _Ports(wire_at)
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
        if self.datapath is None:
            if not self._on:
                return
            self.datapath = self._boot()
        now = self._clock.now
        self._enqueue(self.datapath.ingress(frame, port, now), now)

    def _enqueue(self, packets: Iterable[Queued], now: float) -> None:
        for number, priority, state in packets:
            port = self._ports[number]
            depth = port.depths[priority]
            port.depths[priority] = depth + 1
            heappush(port.waiting, (-priority, next(self._order), now, depth, state))
            if port.service_due:
                continue
            port.service_due = True
            if (free_at := port.wire.free_at) <= now:
                self._serve(port, now)
            else:
                self._clock.add(free_at, (self._serve, port, free_at))

    def _serve(self, port: _Port, now: float) -> None:
        waiting, wire = port.waiting, port.wire
        if not waiting or self.datapath is None:
            port.service_due = False
            return
        rank, _, enqueued_at, depth_in, state = heappop(waiting)
        port.depths[-rank] = depth = port.depths[-rank] - 1
        frame, more = self.datapath.egress(state, port.number, enqueued_at, depth_in, depth, now)
        if frame is None:
            wire.pause()  # Time must pass even if a program recirculates for ever.
        else:
            wire.send(frame)
        if waiting:
            self._clock.add(wire.free_at, (self._serve, port, wire.free_at))
        else:
            port.service_due = False
        if more:
            self._enqueue(more, now)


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
        now = self._clock.now
        self.endpoint.receive(plane, frame, now)
        self._poll(now)

    def poll(self) -> None:
        self._poll(self._clock.now)

    def _poll(self, now: float) -> None:
        endpoint = self.endpoint
        for plane, frame in endpoint.poll(now):
            self.wires[plane].send(frame)
        if (at := endpoint.deadline()) < now:
            at = now
        if at < self._wake_at:
            self._wake_at = at
            self._clock.add(at, (SimHost._wake, self, at))
        while endpoint.completions:
            self._on_completion(endpoint.completions.popleft())

    def _wake(self, now: float) -> None:
        if self._wake_at <= now:  # Otherwise an earlier wake has replaced this one.
            self._wake_at = math.inf
            self._poll(now)
