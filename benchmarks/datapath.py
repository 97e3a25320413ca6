"""What one hop costs the embedded runtime, without I/O.

Usage: python benchmarks/datapath.py
"""

import os
import struct
import time
import timeit
from random import Random

from mrc_bmv2 import Pipeline
from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.program import Program
from mrc_controller import Schema, build_entries
from mrc_fabric import Fabric, Timing
from mrc_fabric.frames import Frame

FABRIC = Fabric(planes=4, t0_per_plane=2, t1_per_plane=4, hosts_per_t0=4)
HOPS, REPEATS = 5_000, 40


def ipv6(next_header: int, destination: int, payload: bytes) -> bytes:
    first_word = 6 << 28 | FABRIC.dscp.trimmable << 22 | 2 << 20
    fixed = struct.pack("!IHBB", first_word, len(payload), next_header, 64)
    return fixed + bytes(range(16)) + destination.to_bytes(16) + payload


def main() -> None:
    pipeline, route = Pipeline.bundled(), FABRIC.topology.path(0, 4, 0)
    started = time.process_time()
    program = Program(pipeline.device_config)
    print(f"translating the program: {(time.process_time() - started) * 1e3:.0f} ms")

    datapath = Datapath(program, Random(0))
    assert route.destination
    entries = build_entries(FABRIC, Timing.of(FABRIC, real_time=False), route.switches[0])
    for entry in Schema(pipeline.p4info).bind_all(entries):
        datapath.tables[entry.table].insert(entry.match, entry.action, entry.params, entry.priority)
    inner = ipv6(17, route.destination, bytes(FABRIC.mtu))
    frame = bytes(12) + b"\x86\xdd" + ipv6(41, route.destination, inner)

    def hop() -> Frame | None:
        [(port, _, state)] = datapath.ingress(frame, 1, 1.0)
        return datapath.egress(state, port, 1.0, 0, 0, 1.0)[0]

    assert len(hop() or b"") == len(frame)
    best = min(timeit.repeat(hop, timer=time.process_time, number=HOPS, repeat=REPEATS))
    print(f"one hop: {best / HOPS * 1e6:.1f} µs of CPU, at load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
