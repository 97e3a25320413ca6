"""Holds one switch's tables and arrays, and runs its `ingress` and `egress`.

Queues lie between the two calls and belong to the caller, as do time and randomness.
"""

import mmap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random

from mrc_bmv2.embedded.codegen.externs import HASHES, Meter, log_drop
from mrc_bmv2.embedded.program import Program
from mrc_bmv2.embedded.replication import Queued, Replica, ReplicationEngine, State
from mrc_bmv2.launch import DROP_PORT
from mrc_fabric.frames import Frame, Hollow

__all__ = ["Counters", "Datapath", "Queued", "Replica", "State"]


class Counters:
    """One array of counters."""

    def __init__(self, cells: memoryview) -> None:
        self.packets, self.bytes = cells[0::2], cells[1::2]

    def __getitem__(self, index: int) -> tuple[int, int]:
        return self.packets[index], self.bytes[index]

    def __setitem__(self, index: int, counts: Sequence[int]) -> None:
        self.packets[index], self.bytes[index] = counts


class Datapath:
    # ingress(frame, port, now) returns the packets to queue: none for a drop, several for copies.
    ingress: Callable[[Frame, int, float], Sequence[Queued]]
    # egress(packet, port, enqueue time, depth at enqueue, depth at dequeue, now) returns the frame
    # to send, if any, and the packets that cloning or recirculation adds to the queues.
    egress: Callable[[State, int, float, int, int, float], tuple[Frame | None, Sequence[Queued]]]

    def __init__(self, program: Program, random: Random, drop_port: int = DROP_PORT) -> None:
        layout = program.layout
        changed = memoryview(bytearray([True] * len(layout.tables)))
        self.tables = program.new_tables(changed)
        # A large simulation has many switches and uses few cells of each. Those alone take memory.
        memory = mmap.mmap(-1, 8 * layout.cell_count + 8, access=mmap.ACCESS_COPY)
        cells = memoryview(memory).cast("Q")
        self.counters = {name: Counters(cells[at.cells]) for name, at in layout.counters.items()}
        self.meters: dict[str, defaultdict[int, Meter]] = {
            name: defaultdict(partial(Meter, counts_bytes))
            for name, counts_bytes in program.meters_count_bytes.items()
        }
        self.multicast_groups: dict[int, list[Replica]] = {}
        self.clone_sessions: dict[int, list[Replica]] = {}
        # A digest's samples go to the function that is given here under its name, if any.
        self.on_digest: dict[str, Callable[[tuple[int, ...]], None]] = {}

        learn = partial(_learn, self.on_digest, program.digest_names)
        meters = (partial(_color, self.meters[name]) for name in layout.meters)
        functions = program.backend.build(
            cells,
            changed,
            tuple(self.tables.values()),
            (learn, program.log_message, *meters),
            tuple(HASHES.values()),
            random.random,
            log_drop,
            Hollow,
            drop_port,
        )
        _, self.ingress, self.egress = functions
        if program.stages.replicates:
            engine = ReplicationEngine(
                program, functions, drop_port, self.multicast_groups, self.clone_sessions
            )
            self.ingress, self.egress = engine.ingress, engine.egress


def _color(meters: Mapping[int, Meter], now: float, index: int, length: int) -> int:
    return meters[index].color(length, now)


def _learn(
    listeners: Mapping[str, Callable[[tuple[int, ...]], None]],
    names: Mapping[int, str],
    now: float,
    digest: int,
    *sample: int,
) -> None:
    if listener := listeners.get(names[digest]):
        listener(sample)
