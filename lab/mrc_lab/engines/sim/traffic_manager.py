"""A simulated switch's traffic manager, between its P4 ingress and egress, and its wires.

P4 decides what is admitted. This holds the admitted packets, and decides when each one leaves.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from mrc_bmv2.embedded.datapath import Datapath, Queued, State
from mrc_bmv2.launch import PRIORITY_QUEUES
from mrc_controller.tables import DATA_QUEUE
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_lab.engines.sim.clock import Clock

Receiver = Callable[[int, bytes], None]  # It takes a port and a frame.

# A packet, when it came, its queue's depth then, and the ingress port and bytes charged for it.
_Waiting = tuple[State, float, int, int, int]


@dataclass(slots=True)
class Wire:
    """One direction of a link."""

    clock: Clock
    byte_time: float
    delay: float
    random: Callable[[], float]
    receive: Receiver = lambda port, frame: None  # The far end's pipeline.
    receive_message: Receiver = lambda port, frame: None  # The far end's traffic manager.
    far_port: int = 0
    record: Callable[[float, bytes], None] | None = None
    loss: float = 0.0
    free_at: float = 0.0
    carried: int = 0  # In bytes, since a recorder last took the count.

    def send(self, frame: bytes, receiver: Receiver) -> None:
        clock = self.clock
        start = self.free_at if self.free_at > clock.now else clock.now
        size = len(frame) + WIRE_OVERHEAD
        self.free_at = end = start + size * self.byte_time
        self.carried += size
        if self.loss and self.random() < self.loss:
            return
        if self.record:
            self.record(start, frame)
        clock.add(end + self.delay, (receiver, self.far_port, frame))


@dataclass(slots=True)
class EgressPort:
    """Sets of priorities are bit masks."""

    number: int
    wire: Wire
    queues: list[deque[_Waiting]] = field(default_factory=list)
    backlog: int = 0  # The priorities that have packets.
    paused: int = 0
    service_due: bool = False
    deepest: int = 0  # Its data queue, since a recorder last asked.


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
        self._ports: dict[int, EgressPort] = {}

    @property
    def idle(self) -> bool:
        return not any(port.backlog for port in self._ports.values())

    @property
    def held(self) -> Counter[tuple[int, int]]:
        """The bytes that wait, by ingress port and priority."""
        held: Counter[tuple[int, int]] = Counter()
        for port in self._ports.values():
            for priority, queue in enumerate(port.queues):
                for *_, ingress_port, size in queue:
                    held[ingress_port, priority] += size
        return held

    def schedule(self, port: EgressPort, eligible: int) -> int:
        """Returns which of these priorities the port serves next."""
        return eligible.bit_length() - 1

    def on_message(self, port: int, frame: bytes) -> None:
        """A neighbour's traffic manager has sent this. No pipeline sees it."""

    def send_message(self, port: int, frame: bytes) -> None:
        """Sends a frame to the neighbour's traffic manager, ahead of every queue."""
        wire = self._port(port).wire
        wire.send(frame, wire.receive_message)

    def set_paused(self, number: int, priorities: int) -> None:
        """Holds these queues of a port, and lets its others go."""
        port = self._port(number)
        port.paused = priorities
        if not port.service_due:
            self._start(port, self.clock.now)

    def enqueue(self, packets: Iterable[Queued], ingress_port: int, size: int, now: float) -> None:
        for number, priority, state in packets:
            port = self._ports[number] if number in self._ports else self._port(number)
            queue = port.queues[priority]
            depth = len(queue)
            queue.append((state, now, depth, ingress_port, size))
            if depth >= port.deepest and priority == DATA_QUEUE:
                port.deepest = depth + 1
            if not depth:
                port.backlog |= 1 << priority
            if self.on_held:
                self.on_held(ingress_port, priority, size)
            if not port.service_due:
                self._start(port, now)

    def take_depths(self) -> dict[int, int]:
        """Returns the most packets that each port's data queue has held since the last call."""
        depths = {number: port.deepest for number, port in self._ports.items()}
        for port in self._ports.values():
            port.deepest = len(port.queues[DATA_QUEUE])
        return depths

    def flush(self) -> None:
        """Loses every packet, as a switch does when its power goes."""
        for port in self._ports.values():
            port.backlog = 0
            for queue in port.queues:
                queue.clear()

    def _port(self, number: int) -> EgressPort:
        if number not in self._ports:
            self._ports[number] = port = EgressPort(number, self._wire_at(number))
            port.queues += (deque() for _ in range(PRIORITY_QUEUES))
        return self._ports[number]

    def _start(self, port: EgressPort, now: float) -> None:
        port.service_due = True
        if (free_at := port.wire.free_at) <= now:
            self._serve(port, now)
        else:
            self.clock.add(free_at, (self._serve, port, free_at))

    def _serve(self, port: EgressPort, now: float) -> None:
        if not (eligible := port.backlog & ~port.paused):
            port.service_due = False
            return
        priority, wire = self.schedule(port, eligible), port.wire
        queue = port.queues[priority]
        state, enqueued_at, depth, ingress_port, size = queue.popleft()
        if not queue:
            port.backlog -= 1 << priority
        frame, more = self._egress(state, port.number, enqueued_at, depth, len(queue), now)
        if frame is None:  # Time must pass even if a program recirculates for ever.
            wire.free_at = max(wire.free_at, now) + WIRE_OVERHEAD * wire.byte_time
        else:
            wire.send(frame, wire.receive)
        if port.backlog:
            self.clock.add(wire.free_at, (self._serve, port, wire.free_at))
        else:
            port.service_due = False
        if self.on_held:
            self.on_held(ingress_port, priority, -size)
        if more:
            self.enqueue(more, ingress_port, size, now)
