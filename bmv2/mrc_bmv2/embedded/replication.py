"""v1model's replication engine: clones, multicast, resubmission and recirculation."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mrc_bmv2.embedded.codegen.externs import EGRESS, INGRESS, UNDEFINED, log_drop
from mrc_bmv2.embedded.codegen.layout import NOT_TRUNCATED, PACKET_VARIABLES
from mrc_bmv2.embedded.program import Program

State = Sequence[Any]
Queued = tuple[int, int, State]  # Port, priority, packet.

_IN_PORT, _TRUNCATE_TO, _CLONE, _REINJECT = map(
    PACKET_VARIABLES.index, ("in_port", "truncate_to", "clone", "reinject")
)
_NORMAL, _INGRESS_CLONE, _EGRESS_CLONE, _RECIRCULATED, _REPLICATED, _RESUBMITTED = 0, 1, 2, 4, 5, 6
_MAX_RESUBMITS = 10_000  # BMv2 has no limit, so an endless resubmit would hang it.

_log = logging.getLogger(__name__)


class Replica(NamedTuple):
    port: int
    instance: int


class ReplicationEngine:
    """Wraps the general path's functions, and makes the copies that a program asks for."""

    def __init__(
        self,
        program: Program,
        functions: Sequence[Callable[..., Any]],
        drop_port: int,
        multicast_groups: Mapping[int, list[Replica]],
        clone_sessions: Mapping[int, list[Replica]],
    ) -> None:
        self._parse, self._ingress, self._egress = functions
        self._multicast_groups = multicast_groups
        self._clone_sessions = clone_sessions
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
        queued: list[Queued] = []
        for _ in range(_MAX_RESUBMITS):
            try:
                state = self._ingress(frame, port, now, metadata)
                if state[_CLONE]:
                    queued += self._clones(self._parse(frame, port, now), state, _INGRESS_CLONE)
            except UNDEFINED as error:
                log_drop(INGRESS, error)
                break
            if state[_REINJECT]:
                metadata = self._copy(state, state, state[_REINJECT], _RESUBMITTED)[self._metadata]
                continue
            if state[self._group]:
                copy = list(state)
                copy[self._instance_type] = _REPLICATED
                queued += self._replicate(copy, self._multicast_groups.get(state[self._group], ()))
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
        try:
            frame, cloned, recirculated = self._egress(
                state, port, enqueued_at, depth_in, depth_out, now
            )
        except UNDEFINED as error:
            log_drop(EGRESS, error)
            return None, ()
        queued = self._clones(cloned, cloned, _EGRESS_CLONE) if cloned else []
        if not recirculated:
            return frame, queued
        copy = self._copy(recirculated, recirculated, recirculated[_REINJECT], _RECIRCULATED)
        return None, queued + self.ingress(frame, state[_IN_PORT], now, copy[self._metadata])

    def _clones(self, packet: State, original: State, instance_type: int) -> list[Queued]:
        session, field_list = original[_CLONE]
        copy = self._copy(packet, original, field_list, instance_type)
        return self._replicate(copy, self._clone_sessions.get(session, ()))

    def _copy(
        self, packet: State, original: State, field_list: int, instance_type: int
    ) -> list[Any]:
        """Copies `packet` with cleared metadata, keeping the listed fields of `original`."""
        copy = list(packet)
        copy[self._metadata] = [type(value)() for value in copy[self._metadata]]
        for slot in self._field_lists.get(field_list, ()):
            copy[slot] = original[slot]
        copy[self._instance_type] = instance_type
        return copy

    def _replicate(self, packet: list[Any], replicas: Iterable[Replica]) -> list[Queued]:
        packet[_TRUNCATE_TO] = NOT_TRUNCATED
        queued: list[Queued] = []
        for port, instance in replicas:
            packet[self._replica_id] = instance
            queued.append((port, packet[self._priority], tuple(packet)))
        return queued
