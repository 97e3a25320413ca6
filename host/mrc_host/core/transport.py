"""What every transport offers its drivers, and the bookkeeping that they all share.

A transport is free of I/O. Frames and the time go in, through `receive` and `poll`. Frames,
`completions` and the next `deadline` come out. The agent drives it with sockets, and the simulator
with an event queue. To add one, subclass Transport, and enter it in `mrc_fabric.transports`.
"""

import itertools
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import AddressValueError, IPv6Address
from random import Random
from typing import Any, ClassVar, Generic, NoReturn, TypeVar

from mrc_fabric import Fabric, InputError, Timing, TransportSpec, addresses
from mrc_fabric.transports import CONGESTION, TRANSPORT
from mrc_host.congestion.interface import CongestionControl, open_congestion
from mrc_host.core.memory import Memory
from mrc_host.core.messages import Message
from mrc_host.core.ports import Ports
from mrc_host.core.send_log import SendLog
from mrc_host.core.sequence import PSN_MODULUS
from mrc_host.core.timers import TimerQueue
from mrc_host.core.work import LARGEST_MPR, MAX_MESSAGE, Completion, QpInfo, QpStats

_FIRST_QPN = 16  # The lowest numbers have fixed meanings.

Pair = TypeVar("Pair")  # A transport's own state for a connected QP.


@dataclass(frozen=True)
class Connection:
    """What the two halves of a connected QP both know."""

    fabric: Fabric
    timing: Timing  # The values for this peer.
    local: QpInfo
    remote: QpInfo
    ports: Ports
    timers: TimerQueue
    completions: deque[Completion]


class Transport(ABC, Generic[Pair]):
    """One host's end of a transport. A plug-in derives from it, or from one that ships."""

    spec: ClassVar[TransportSpec]

    def __init__(self, fabric: Fabric, timing: Timing, host: int, random: Random) -> None:
        self.memory = Memory(random)
        self.completions: deque[Completion] = deque()
        self.discarded: Counter[str] = Counter()  # Frames, by reason.
        self.fabric = fabric
        self.ports = Ports(fabric.cables.host_rates(host), timing)
        self.timers = TimerQueue()
        self._congestion = fabric.plugin(CONGESTION)
        self._timing = timing
        self._host = host
        self._random = random
        self._address = addresses.host_address(host).packed
        self._mpr = QpInfo.mpr
        self._created: dict[int, QpInfo] = {}
        self._connected: dict[int, Pair] = {}
        self._work_ids = itertools.count(1)

    def create_qp(self) -> QpInfo:
        """The QPN and first PSN are random, so frames of an earlier connection do not fit."""
        while (qpn := self._random.randrange(_FIRST_QPN, 2**24)) in self._created:
            pass
        address = str(IPv6Address(self._address))
        self._created[qpn] = QpInfo(address, qpn, self._random.randrange(PSN_MODULUS), self._mpr)
        return self._created[qpn]

    def connect(self, qpn: int, remote: QpInfo, now: float) -> None:
        if qpn not in self._created or qpn in self._connected:
            raise InputError(f"QP {qpn} does not exist or is connected already")
        check_range("qpn", remote.qpn, 0, 2**24 - 1)
        check_range("first_psn", remote.first_psn, 0, PSN_MODULUS - 1)
        check_range("mpr", remote.mpr, 1, LARGEST_MPR)
        check_range("max_immediates", remote.max_immediates, 1, 2**16 - 1)
        target = self._host_at(remote.address)
        self._connected[qpn] = self._open(self._created[qpn], remote, target, now)

    def destroy_qp(self, qpn: int, now: float) -> None:
        del self._created[qpn]
        if qpn in self._connected:
            self._close(qpn, self._connected.pop(qpn), now)

    def write(
        self,
        qpn: int,
        source: memoryview,
        address: int,
        key: int,
        now: float,
        immediate: int | None = None,
    ) -> int:
        """Posts a write and returns its work id. `source` must not change until it completes."""
        pair = self._pair(qpn)
        check_range("a write's length", len(source), 0, MAX_MESSAGE)
        check_range("address", address, 0, 2**64 - 1)
        check_range("key", key, 0, 2**32 - 1)
        check_range("immediate", 0 if immediate is None else immediate, 0, 2**32 - 1)
        message = Message(next(self._work_ids), source, address, key, immediate, now)
        self._post(qpn, pair, message, now)
        return message.work_id

    def stats(self, qpn: int) -> QpStats:
        return self.send_log(qpn).stats

    def set_carrier(self, plane: int, up: bool, now: float) -> None:
        self.ports.set_carrier(plane, up)

    def set_penalty(self, qpn: int, penalty: int) -> None:
        raise InputError(f"a {self.spec.title.lower()} receiver cannot slow its sender")

    def start_probing(self, now: float) -> None:
        """For a transport that watches the fabric by itself."""

    def operations(self, clock: Callable[[], float]) -> dict[str, Callable[..., Any]]:
        """What an operator can ask of it, by name. Arguments and results are JSON."""

        def refuse(**_: object) -> NoReturn:
            title = self.spec.title.lower()
            raise InputError(f"this lab runs {title}, which has no EVs, probes or denylist")

        return {
            **dict.fromkeys(("paths", "deny", "survey", "latest_probes", "tallies"), refuse),
            "denylist": lambda: {"entries": {}, "lossy_planes": [], "draining": 0},
            "add_trim_marks": lambda marks: None,
        }

    @classmethod
    def describe(cls, fabric: Fabric, timing: Timing) -> str:
        """The values in force, as `mrc status` shows them."""
        return cls.spec.title

    @abstractmethod
    def send_log(self, qpn: int) -> SendLog: ...

    @abstractmethod
    def receive(self, plane: int, frame: bytes, now: float) -> None: ...

    @abstractmethod
    def poll(self, now: float) -> list[tuple[int, bytes]]:
        """Runs what is due, and returns the frames to send now, each with its plane."""

    @abstractmethod
    def deadline(self) -> float:
        """When `poll` is next needed, if nothing arrives. Valid just after a `poll`."""

    @abstractmethod
    def _open(self, local: QpInfo, remote: QpInfo, target: int, now: float) -> Pair: ...

    @abstractmethod
    def _close(self, qpn: int, pair: Pair, now: float) -> None:
        """Unfinished writes complete with an error."""

    @abstractmethod
    def _post(self, qpn: int, pair: Pair, message: Message, now: float) -> None: ...

    def _connection(self, local: QpInfo, remote: QpInfo, timing: Timing) -> Connection:
        return Connection(
            self.fabric, timing, local, remote, self.ports, self.timers, self.completions
        )

    def _new_congestion(self, timing: Timing) -> CongestionControl:
        return open_congestion(self._congestion, self.fabric, timing)

    def _pair(self, qpn: int) -> Pair:
        if qpn not in self._connected:
            raise InputError(f"QP {qpn} is not connected")
        return self._connected[qpn]

    def _host_at(self, address: str) -> int:
        try:
            host = addresses.host_number(IPv6Address(address))
        except AddressValueError:
            host = -1
        if not 0 <= host < self.fabric.host_count:
            raise InputError(f"{address!r} is not the address of a host in this fabric")
        return host


AnyTransport = Transport[Any]


def open_transport(fabric: Fabric, timing: Timing, host: int, random: Random) -> AnyTransport:
    cls: type[AnyTransport] = fabric.plugin(TRANSPORT).cls
    return cls(fabric, timing, host, random)


def check_range(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
