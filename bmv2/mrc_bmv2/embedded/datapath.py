"""Holds one switch's tables and arrays, and runs its `ingress` and `egress`.

Queues lie between the two calls and belong to the caller, as do time and randomness.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random

from mrc_bmv2.embedded.codegen.externs import UNDEFINED, Meter, log_drop
from mrc_bmv2.embedded.codegen.fast_path import FlowCache
from mrc_bmv2.embedded.program import Program
from mrc_bmv2.embedded.replication import Queued, Replica, ReplicationEngine, State
from mrc_bmv2.launch import DROP_PORT

__all__ = ["Datapath", "Queued", "Replica", "State"]


class Datapath:
    # ingress(frame, port, now) returns the packets to queue: none for a drop, several for copies.
    ingress: Callable[[bytes, int, float], Sequence[Queued]]
    # egress(packet, port, enqueue time, depth at enqueue, depth at dequeue, now) returns the frame
    # to send, if any, and the packets that cloning or recirculation adds to the queues.
    egress: Callable[[State, int, float, int, int, float], tuple[bytes | None, Sequence[Queued]]]

    def __init__(self, program: Program, random: Random, drop_port: int = DROP_PORT) -> None:
        self.tables = program.new_tables()
        # Arrays are sparse: a large simulation has many switches, and uses few cells of each.
        self.counters: dict[str, defaultdict[int, list[int]]] = {}  # [packets, bytes]
        self.meters: dict[str, defaultdict[int, Meter]] = {}
        self.registers: dict[str, defaultdict[int, int]] = {}
        self.multicast_groups: dict[int, list[Replica]] = {}
        self.clone_sessions: dict[int, list[Replica]] = {}
        # A digest's samples go to the function that is given here under its name, if any.
        self.on_digest: dict[str, Callable[[tuple[int, ...]], None]] = {}

        cache = FlowCache()
        learn = partial(_learn, self.on_digest, program.digest_names)
        for table in self.tables.values():
            table.on_write = cache.invalidate
        arrays = [self._new_array(program, *key) for key in program.layout.objects]
        services = random.random, drop_port, cache, UNDEFINED, log_drop, learn
        functions = program.build(*services, *arrays, *self.tables.values())
        parse, self.ingress, self.egress = functions
        if parse:  # Only the general path has a separate parser, which ingress clones need.
            engine = ReplicationEngine(
                program, functions, drop_port, self.multicast_groups, self.clone_sessions
            )
            self.ingress, self.egress = engine.ingress, engine.egress

    def _new_array(self, program: Program, section: str, name: str) -> object:
        if section == "counter_arrays":
            return self.counters.setdefault(name, defaultdict(lambda: [0, 0]))
        if section == "meter_arrays":
            return self.meters.setdefault(
                name, defaultdict(partial(Meter, program.meters_count_bytes[name]))
            )
        return self.registers.setdefault(name, defaultdict(int))


def _learn(
    listeners: Mapping[str, Callable[[tuple[int, ...]], None]],
    names: Mapping[int, str],
    digest: int,
    sample: tuple[int, ...],
) -> None:
    if listener := listeners.get(names[digest]):
        listener(sample)
