"""A simulated switch's traffic manager, between its P4 ingress and egress.

P4 decides what is admitted. This holds the admitted packets, and decides when each one leaves.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, final

from mrc_bmv2.embedded.datapath import Datapath, Queued
from mrc_bmv2.launch import DROP_PORT, PRIORITY_QUEUES
from mrc_controller.tables import DATA_QUEUE
from mrc_fabric.frames import Frame
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_lab.engines.sim.clock import Clock, Event
from mrc_lab.engines.sim.wires import Wire


@final
class _Waiting:
    def __init__(self) -> None:
        self.state: Any = None
        self.enqueued_at = 0.0
        self.depth = 0  # Of its queue, as it came.
        self.ingress_port = 0
        self.size = 0  # The bytes that are charged to that port.
        self.behind: _Waiting | None = None


@final
class Queue:
    def __init__(self) -> None:
        self.depth = 0
        self.first: _Waiting | None = None
        self._last: _Waiting | None = None

    def put(self, packet: _Waiting) -> None:
        if self._last is None:
            self.first = packet
        else:
            self._last.behind = packet
        self._last = packet
        self.depth += 1

    def take(self) -> _Waiting:
        packet = self.first
        assert packet is not None
        self.first, packet.behind = packet.behind, None
        if self.first is None:
            self._last = None
        self.depth -= 1
        return packet


@final
class EgressPort(Event):
    """As an event, it is the port's turn to send. Sets of priorities are bit masks."""

    def __init__(self, manager: "TrafficManager", number: int, wire: Wire) -> None:
        self.number = number
        self.wire = wire
        self.queues: list[Queue] = [Queue() for _ in range(PRIORITY_QUEUES)]
        self.backlog = 0  # The priorities that have packets.
        self.paused = 0
        self.service_due = False
        self.deepest = 0  # Its data queue, since a recorder last asked.
        self._manager = manager

    def fire(self) -> None:
        self._manager.serve(self, self.time)


class TrafficManager:
    """Each port has one byte rate for all its queues, and serves them in strict priority.

    Another discipline overrides `schedule`. Flow control defines `on_held` and `on_message`, and
    calls `send_message` and `set_paused`.
    """

    # It takes the ingress port, priority and size of each packet that joins a queue, and the size
    # negated as the packet leaves. It is optional because two calls a hop slow every run.
    on_held: Callable[[int, int, int], None] | None = None

    def __init__(self, clock: Clock, wire_at: Callable[[int], Wire], datapath: Datapath) -> None:
        self.clock = clock
        self._wire_at = wire_at
        self._egress = datapath.egress
        self._ports: list[EgressPort] = []  # Those in use.
        self._by_number: list[EgressPort | None] = [None] * (DROP_PORT + 1)
        self._on_held = self.on_held
        self._spare: _Waiting | None = None  # These have left, and serve again.

    @property
    def idle(self) -> bool:
        return not any(port.backlog for port in self._ports)

    @property
    def held(self) -> Counter[tuple[int, int]]:
        """The bytes that wait, by ingress port and priority."""
        held: Counter[tuple[int, int]] = Counter()
        for port in self._ports:
            for priority, queue in enumerate(port.queues):
                packet = queue.first
                while packet is not None:
                    held[packet.ingress_port, priority] += packet.size
                    packet = packet.behind
        return held

    def schedule(self, port: EgressPort, eligible: int) -> int:
        """Returns which of these priorities the port serves next."""
        priority = 0
        while eligible >> priority + 1:
            priority += 1
        return priority

    def on_message(self, port: int, frame: Frame) -> None:
        """A neighbour's traffic manager has sent this. No pipeline sees it."""

    def send_message(self, port: int, frame: bytes) -> None:
        """Sends a frame to the neighbour's traffic manager, ahead of every queue."""
        self._port(port).wire.send(frame, is_message=True)

    def set_paused(self, number: int, priorities: int) -> None:
        """Holds these queues of a port, and lets its others go."""
        port = self._port(number)
        port.paused = priorities
        if not port.service_due:
            self._start(port, self.clock.now)

    def enqueue(self, packets: Iterable[Queued], ingress_port: int, size: int, now: float) -> None:
        priority: int
        for number, priority, state in packets:
            port = self._port(number)
            queue = port.queues[priority]
            depth = queue.depth
            packet = self._spare or _Waiting()
            self._spare = packet.behind
            packet.state, packet.enqueued_at, packet.depth = state, now, depth
            packet.ingress_port, packet.size, packet.behind = ingress_port, size, None
            queue.put(packet)
            if depth >= port.deepest and priority == DATA_QUEUE:
                port.deepest = depth + 1
            if not depth:
                port.backlog |= 1 << priority
            if self._on_held is not None:
                self._on_held(ingress_port, priority, size)
            if not port.service_due:
                self._start(port, now)

    def take_depths(self) -> dict[int, int]:
        """Returns the most packets that each port's data queue has held since the last call."""
        depths = {port.number: port.deepest for port in self._ports}
        for port in self._ports:
            port.deepest = port.queues[DATA_QUEUE].depth
        return depths

    def flush(self) -> None:
        """Loses every packet, as a switch does when its power goes."""
        for port in self._ports:
            port.backlog = 0
            port.queues = [Queue() for _ in port.queues]

    def serve(self, port: EgressPort, now: float) -> None:
        """Sends the port's next packet."""
        if not (eligible := port.backlog & ~port.paused):
            port.service_due = False
            return
        priority, wire = self.schedule(port, eligible), port.wire
        queue = port.queues[priority]
        packet = queue.take()
        if not queue.depth:
            port.backlog -= 1 << priority
        frame, more = self._egress(
            packet.state, port.number, packet.enqueued_at, packet.depth, queue.depth, now
        )
        if frame is None:  # Time must pass even if a program recirculates for ever.
            wire.free_at = max(wire.free_at, now) + WIRE_OVERHEAD * wire.byte_time
        else:
            wire.send(frame)
        if port.backlog:
            self.clock.add(wire.free_at, port)
        else:
            port.service_due = False
        ingress_port, size = packet.ingress_port, packet.size
        packet.state, packet.behind, self._spare = None, self._spare, packet
        if self._on_held is not None:
            self._on_held(ingress_port, priority, -size)
        if more:
            self.enqueue(more, ingress_port, size, now)

    def _port(self, number: int) -> EgressPort:
        port = self._by_number[number]
        if port is None:
            port = self._by_number[number] = EgressPort(self, number, self._wire_at(number))
            self._ports.append(port)
        return port

    def _start(self, port: EgressPort, now: float) -> None:
        port.service_due = True
        if port.wire.free_at <= now:
            self.serve(port, now)
        else:
            self.clock.add(port.wire.free_at, port)
