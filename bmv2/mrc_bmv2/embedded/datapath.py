"""One switch's state, and v1model's rules for what happens after ingress and after egress.

Queues lie between the two calls and belong to the caller, as do time and randomness.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

from mrc_bmv2.embedded.codegen.layout import PACKET_VARIABLES
from mrc_bmv2.embedded.codegen.module import NOT_CUT
from mrc_bmv2.embedded.externs import Meter
from mrc_bmv2.embedded.program import Program
from mrc_bmv2.launch import DROP_PORT

State = Sequence[Any]
Queued = tuple[int, int, State]  # Port, priority, packet.

_ARRIVAL, _CUT, _CLONE, _AGAIN = map(PACKET_VARIABLES.index, ("arrival", "cut", "clone", "again"))
_NORMAL, _INGRESS_CLONE, _EGRESS_CLONE, _RECIRCULATED, _REPLICATED, _RESUBMITTED = 0, 1, 2, 4, 5, 6
_MAX_RESUBMITS = 10_000  # BMv2 would go on for ever.
# A stack index out of range, or a division by zero. Either would crash BMv2.
_UNDEFINED = (IndexError, ZeroDivisionError, ValueError)

_log = logging.getLogger(__name__)


class Replica(NamedTuple):
    port: int
    instance: int


class Datapath:
    def __init__(self, program: Program, random: Random, drop_port: int = DROP_PORT) -> None:
        self.tables = program.new_tables()
        # Arrays are sparse: a large simulation has many switches, and uses few cells of each.
        self.counters: dict[str, defaultdict[int, list[int]]] = {}  # [packets, bytes]
        self.meters: dict[str, defaultdict[int, Meter]] = {}
        self.registers: dict[str, defaultdict[int, int]] = {}
        self.multicast_groups: dict[int, list[Replica]] = {}
        self.clone_sessions: dict[int, list[Replica]] = {}

        arrays = [self._new_array(program, *key) for key in program.layout.objects]
        self._parse, self._ingress, self._egress = program.build(
            random.random, drop_port, *arrays, *self.tables.values()
        )
        self._drop_port = drop_port
        self._field_lists = program.field_lists
        self._metadata = slice(
            len(PACKET_VARIABLES), len(PACKET_VARIABLES) + len(program.layout.metadata)
        )
        self._egress_spec = program.standard_slots["egress_spec"]
        self._priority = program.standard_slots["priority"]
        self._group = program.standard_slots["mcast_grp"]
        self._instance_type = program.standard_slots["instance_type"]
        self._replica_id = program.standard_slots["egress_rid"]

    def ingress(
        self, frame: bytes, port: int, now: float, metadata: State | None = None
    ) -> list[Queued]:
        """The packets to queue: none for a drop, and several for clones and multicast."""
        queued: list[Queued] = []
        for _ in range(_MAX_RESUBMITS):
            try:
                state = self._ingress(frame, port, now, metadata)
                if state[_CLONE]:
                    queued += self._clones(self._parse(frame, port, now), state, _INGRESS_CLONE)
            except _UNDEFINED as error:
                _log.error("a packet was dropped in ingress: %r", error)
                break
            if state[_AGAIN]:
                metadata = self._copy(state, state, state[_AGAIN], _RESUBMITTED)[self._metadata]
                continue
            if state[self._group]:
                copy = list(state)
                copy[self._instance_type] = _REPLICATED
                queued += self._replicate(copy, self.multicast_groups.get(state[self._group], ()))
            elif state[self._egress_spec] != self._drop_port:
                if state[self._instance_type]:
                    state = list(state)
                    state[self._instance_type] = _NORMAL
                queued.append((state[self._egress_spec], state[self._priority], state))
            break
        else:
            _log.error("a packet was dropped after %d resubmissions", _MAX_RESUBMITS)
        return queued

    def egress(
        self, state: State, port: int, enqueued_at: float, depth_in: int, depth_out: int, now: float
    ) -> tuple[bytes | None, Sequence[Queued]]:
        """The frame to send, if any, and the packets that cloning or recirculation now queue."""
        try:
            frame, cloned, recirculated = self._egress(
                state, port, enqueued_at, depth_in, depth_out, now
            )
        except _UNDEFINED as error:
            _log.error("a packet was dropped in egress: %r", error)
            return None, ()
        queued = self._clones(cloned, cloned, _EGRESS_CLONE) if cloned else []
        if not recirculated:
            return frame, queued
        copy = self._copy(recirculated, recirculated, recirculated[_AGAIN], _RECIRCULATED)
        return None, queued + self.ingress(frame, state[_ARRIVAL], now, copy[self._metadata])

    def _clones(self, packet: State, original: State, instance_type: int) -> list[Queued]:
        session, field_list = original[_CLONE]
        copy = self._copy(packet, original, field_list, instance_type)
        return self._replicate(copy, self.clone_sessions.get(session, ()))

    def _copy(
        self, packet: State, original: State, field_list: int, instance_type: int
    ) -> list[Any]:
        """`packet` with its metadata cleared, but for the listed fields of `original`."""
        copy = list(packet)
        copy[self._metadata] = [type(value)() for value in copy[self._metadata]]
        for slot in self._field_lists.get(field_list, ()):
            copy[slot] = original[slot]
        copy[self._instance_type] = instance_type
        return copy

    def _replicate(self, packet: list[Any], replicas: Iterable[Replica]) -> list[Queued]:
        packet[_CUT] = NOT_CUT
        queued: list[Queued] = []
        for port, instance in replicas:
            packet[self._replica_id] = instance
            queued.append((port, packet[self._priority], tuple(packet)))
        return queued

    def _new_array(self, program: Program, section: str, name: str) -> object:
        if section == "counter_arrays":
            return self.counters.setdefault(name, defaultdict(lambda: [0, 0]))
        if section == "meter_arrays":
            return self.meters.setdefault(
                name, defaultdict(partial(Meter, program.meters_count_bytes[name]))
            )
        return self.registers.setdefault(name, defaultdict(int))
