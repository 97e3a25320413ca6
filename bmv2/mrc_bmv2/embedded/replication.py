"""v1model's replication engine: clones, multicast, resubmission and recirculation."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from mrc_bmv2.embedded.codegen import layout
from mrc_bmv2.embedded.codegen.layout import NOT_TRUNCATED, PACKET_VARIABLES
from mrc_bmv2.embedded.program import Program
from mrc_fabric.frames import Frame


class State(Protocol):
    """A packet between two stages: its variables, by their places in `Stages.state`."""

    def __getitem__(self, slot: int, /) -> int: ...
    def __setitem__(self, slot: int, value: int, /) -> None: ...
    def copy(self) -> Self: ...


Queued = tuple[int, int, State]  # Port, priority, packet.

_IN_PORT = PACKET_VARIABLES.index(layout.IN_PORT)
_TRUNCATE_TO = PACKET_VARIABLES.index(layout.TRUNCATE_TO)
_CLONING = PACKET_VARIABLES.index(layout.CLONING)
_CLONE_SESSION = PACKET_VARIABLES.index(layout.CLONE_SESSION)
_CLONE_FIELDS = PACKET_VARIABLES.index(layout.CLONE_FIELDS)
_REINJECT = PACKET_VARIABLES.index(layout.REINJECT_FIELDS)
_NORMAL, _INGRESS_CLONE, _EGRESS_CLONE, _RECIRCULATED, _REPLICATED, _RESUBMITTED = 0, 1, 2, 4, 5, 6
_MAX_RESUBMITS = 10_000  # BMv2 has no limit, so an endless resubmit would hang it.

_log = logging.getLogger(__name__)


class Replica(NamedTuple):
    port: int
    instance: int


class ReplicationEngine:
    """Wraps the stages of a program that replicates, and makes the copies that it asks for."""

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
        slots = {variable: slot for slot, variable in enumerate(program.stages.state)}
        self._field_lists = {
            number: [slots[one] for one in fields if one in slots]
            for number, fields in program.field_lists.items()
        }
        self._metadata = [slots[one] for one in program.stages.metadata]
        self._egress_spec = slots[program.standard["egress_spec"]]
        self._priority = slots[program.standard["priority"]]
        self._group = slots[program.standard["mcast_grp"]]
        self._instance_type = slots[program.standard["instance_type"]]
        self._replica_id = slots[program.standard["egress_rid"]]

    def ingress(
        self, frame: Frame, port: int, now: float, brought: State | None = None
    ) -> list[Queued]:
        queued: list[Queued] = []
        for _ in range(_MAX_RESUBMITS):
            if not (state := self._ingress(frame, port, now, brought)):
                break
            if state[_CLONING] and (parsed := self._parse(frame, port, now)):
                queued += self._clones(parsed, state, _INGRESS_CLONE)
            if state[_REINJECT]:
                brought = self._copy(state, state, state[_REINJECT], _RESUBMITTED)
                continue
            if state[self._group]:
                state[self._instance_type] = _REPLICATED
                queued += self._replicate(state, self._multicast_groups.get(state[self._group], ()))
            elif state[self._egress_spec] != self._drop_port:
                state[self._instance_type] = _NORMAL
                queued.append((state[self._egress_spec], state[self._priority], state))
            break
        else:
            _log.error("a packet was dropped after %d resubmissions", _MAX_RESUBMITS)
        return queued

    def egress(
        self, state: State, port: int, enqueued_at: float, depth_in: int, depth_out: int, now: float
    ) -> tuple[Frame | None, Sequence[Queued]]:
        frame, after = self._egress(state, port, enqueued_at, depth_in, depth_out, now)
        queued = self._clones(after, after, _EGRESS_CLONE) if after and after[_CLONING] else []
        if frame is None or not after[_REINJECT]:
            return frame, queued
        brought = self._copy(after, after, after[_REINJECT], _RECIRCULATED)
        return None, queued + self.ingress(frame, state[_IN_PORT], now, brought)

    def _clones(self, packet: State, original: State, instance_type: int) -> list[Queued]:
        copy = self._copy(packet, original, original[_CLONE_FIELDS], instance_type)
        return self._replicate(copy, self._clone_sessions.get(original[_CLONE_SESSION], ()))

    def _copy(self, packet: State, original: State, field_list: int, instance_type: int) -> State:
        """Copies `packet` with cleared metadata, keeping the listed fields of `original`."""
        copy = packet.copy()
        for slot in self._metadata:
            copy[slot] = 0
        for slot in self._field_lists.get(field_list, ()):
            copy[slot] = original[slot]
        copy[self._instance_type] = instance_type
        return copy

    def _replicate(self, packet: State, replicas: Iterable[Replica]) -> list[Queued]:
        packet[_TRUNCATE_TO] = NOT_TRUNCATED
        queued: list[Queued] = []
        for port, instance in replicas:
            packet[self._replica_id] = instance & 0xFFFF
            queued.append((port, packet[self._priority], packet.copy()))
        return queued
