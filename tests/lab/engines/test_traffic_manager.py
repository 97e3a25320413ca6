"""The simulated traffic manager, and disciplines built on its hooks."""

from types import SimpleNamespace

from mrc_lab.engines.sim.clock import Clock
from mrc_lab.engines.sim.traffic_manager import TrafficManager
from mrc_lab.engines.sim.wires import Node, Wire


class Rig(Node):
    """One traffic manager whose pipeline passes frames as they are. A frame takes a second."""

    def __init__(self, kind=TrafficManager):
        self.clock, self.sent, self.messages = Clock(), [], []
        pipeline = SimpleNamespace(egress=lambda frame, *_: (frame, ()))
        self.manager = kind(self.clock, self._wire, pipeline)

    def _wire(self, port):
        wire = Wire(self.clock, 1 / 25, 0, lambda: 1)
        wire.far_node, wire.far_port = self, port
        return wire

    def receive(self, port, frame):
        self.sent.append(frame.decode())

    def receive_message(self, port, frame):
        self.messages.append((port, frame))

    def offer(self, names, priority, ingress=1):
        for name in names:
            self.manager.enqueue([(0, priority, name.encode())], ingress, 100, self.clock.now)

    def drain(self):
        self.clock.advance(100)
        return "".join(self.sent)


def test_a_higher_priority_goes_first_but_waits_for_the_frame_being_sent():
    rig = Rig()
    rig.offer("abc", 0)
    rig.offer("XY", 7)
    assert rig.drain() == "aXYbc"


def test_a_paused_queue_waits_while_the_others_go():
    rig = Rig()
    rig.manager.set_paused(0, 1 << 7)
    rig.offer("XY", 7)
    rig.offer("ab", 0)
    assert (rig.drain(), rig.manager.idle) == ("ab", False)
    rig.manager.set_paused(0, 0)
    assert (rig.drain(), rig.manager.idle) == ("abXY", True)


def test_waiting_bytes_are_charged_to_the_port_that_they_came_by():
    rig = Rig()
    rig.offer("abc", 0, ingress=1)
    rig.offer("d", 0, ingress=2)
    assert rig.manager.held == {(1, 0): 200, (2, 0): 100}
    rig.drain()
    assert not any(rig.manager.held.values())


def test_another_scheduler_takes_one_method():
    class RoundRobin(TrafficManager):
        last = 0

        def schedule(self, port, eligible):
            self.last = super().schedule(port, eligible & ~(1 << self.last) or eligible)
            return self.last

    rig = Rig(RoundRobin)
    rig.offer("abc", 0)
    rig.offer("XYZ", 7)
    assert rig.drain() == "aXbYcZ"


def test_flow_control_tells_the_neighbour_that_fills_the_buffer():
    class Backpressure(TrafficManager):
        def on_held(self, ingress_port, priority, size):
            if self.held[ingress_port, priority] == (300 if size > 0 else 200):
                self.send_message(ingress_port, b"stop" if size > 0 else b"go")

    rig = Rig(Backpressure)
    rig.offer("abcd", 0, ingress=5)
    assert rig.drain() == "abcd"
    assert rig.messages == [(5, b"stop"), (5, b"go")]


def test_a_flush_loses_what_was_waiting():
    rig = Rig()
    rig.offer("abc", 0)
    rig.manager.flush()
    assert (rig.drain(), rig.manager.idle) == ("a", True)
