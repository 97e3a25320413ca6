"""Simulated switches and hosts."""

import math
from collections.abc import Callable, Sequence

from mrc_bmv2.embedded.datapath import Datapath
from mrc_host.core.transport import AnyTransport
from mrc_host.core.work import Completion
from mrc_lab.engines.sim.clock import Clock
from mrc_lab.engines.sim.traffic_manager import TrafficManager, Wire


class SimSwitch:
    """It boots on its first frame, because many switches see none."""

    def __init__(
        self,
        clock: Clock,
        boot: Callable[[], Datapath],
        new_traffic_manager: Callable[[Datapath], TrafficManager],
    ) -> None:
        self.datapath: Datapath | None = None
        self.traffic_manager: TrafficManager  # It comes and goes with the datapath.
        self._on = True
        self._clock = clock
        self._boot = boot
        self._new_traffic_manager = new_traffic_manager

    @property
    def idle(self) -> bool:
        return not self.datapath or self.traffic_manager.idle

    def set_power(self, on: bool) -> None:
        if self.datapath:
            self.traffic_manager.flush()
        self._on, self.datapath = on, None

    def receive(self, port: int, frame: bytes) -> None:
        if datapath := self.datapath or self._start():
            now = self._clock.now
            self.traffic_manager.enqueue(datapath.ingress(frame, port, now), port, len(frame), now)

    def receive_message(self, port: int, frame: bytes) -> None:
        if self.datapath or self._start():
            self.traffic_manager.on_message(port, frame)

    def _start(self) -> Datapath | None:
        if self._on:
            self.datapath = self._boot()
            self.traffic_manager = self._new_traffic_manager(self.datapath)
        return self.datapath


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

    receive_message = receive  # A NIC has no traffic manager apart from its transport.

    def poll(self) -> None:
        self._poll(self._clock.now)

    def _poll(self, now: float) -> None:
        endpoint = self.endpoint
        for plane, frame in endpoint.poll(now):
            wire = self.wires[plane]
            wire.send(frame, wire.receive)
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
