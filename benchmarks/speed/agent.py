"""Two agents joined by veths: the CPU time of each for a 4 KB packet, acknowledgements included."""

import os
import socket
import struct
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from mrc_fabric import Fabric
from mrc_host import Device, connect
from mrc_host.agent.channel import Unreachable
from mrc_host.agent.process import Agent
from mrc_lab.engines.realtime.veth import Veths
from mrc_lab.waiting import wait_for

from .figures import Effort, Figure, Series, Target
from .rig import LARGEST_FRAME, in_private_network, raw_socket, running

FABRIC = Fabric.from_values(
    {"planes": 4, "t0_per_plane": 2, "t1_per_plane": 4, "hosts_per_t0": 1, "link_rate": "1Gb/s"}
)
PACKETS = 20_000

_Costs = tuple[float, float]  # Microseconds for each packet, at the sender and at the receiver.


def measure(effort: Effort) -> Iterator[Figure]:
    samples = in_private_network(_take_samples, effort) if effort.engines else {}
    for end, direction in enumerate(("sending", "receiving")):
        agent, bare = (
            Series(name, [costs[end] for costs in samples.get(name, [])], "µs")
            for name in ("agent", "bare loop")
        )
        yield Figure(f"Host agent, {direction}, CPU per 4 KB packet", agent, bare, Target(most=4))


def _take_samples(effort: Effort) -> dict[str, list[_Costs]]:
    packets = effort.scaled(PACKETS)
    ports = [[f"h{host}-{plane}" for plane in range(FABRIC.planes)] for host in (0, 1)]
    with closing(Veths()) as veths:
        for one, other in [*zip(*ports, strict=True), ("bare0", "bare1")]:
            veths.add(one, other)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        paths = [folder / f"h{host}.sock" for host in (0, 1)]
        clocks = [
            stack.enter_context(running(partial(_run_agent, host, ports[host], paths[host])))
            for host in (0, 1)
        ]
        if not wait_for(lambda: all(map(_is_listening, paths)), 60):
            raise RuntimeError("the agents did not start")
        sender, receiver = (stack.enter_context(Device(path)) for path in paths)
        write = _writer(sender, receiver, clocks, packets)
        write()  # The first write also pays for faulting the regions in, which a NIC's would not.
        return effort.take_turns({"agent": write, "bare loop": partial(_bare_loops, packets)})


def _run_agent(host: int, interfaces: list[str], path: Path) -> None:
    Agent(FABRIC, host, interfaces, path).run()


def _is_listening(path: Path) -> bool:
    with suppress(Unreachable), Device(path):
        return True
    return False


def _writer(
    sender: Device, receiver: Device, clocks: list[Callable[[], float]], packets: int
) -> Callable[[], _Costs]:
    source, target = (end.register(packets * FABRIC.mtu) for end in (sender, receiver))
    qp, _ = connect(sender, receiver)

    def write() -> _Costs:
        source.memory[:] = payload = os.urandom(len(source.memory))
        before = [cpu() for cpu in clocks]
        qp.write(source, target.remote)
        sender.wait(120).check()
        spent = [(cpu() - start) / packets * 1e6 for cpu, start in zip(clocks, before, strict=True)]
        if bytes(target.memory) != payload:
            raise RuntimeError("the write did not arrive intact")
        return spent[0], spent[1]

    return write


def _bare_loops(packets: int) -> _Costs:
    """One process adds a CRC to a frame and sends it. Another receives it and checks the CRC."""
    ours, theirs = socket.socketpair()
    with (
        ours,
        theirs,
        raw_socket("bare0") as out,
        raw_socket("bare1") as into,
        running(partial(_bare_receiver, into, theirs)),
    ):
        ours.settimeout(60)
        ours.recv(1)
        frame = bytes(12) + b"\x86\xdd" + os.urandom(FABRIC.data_frame - 18)
        started = time.process_time()
        for _ in range(packets):
            out.send(frame + zlib.crc32(frame).to_bytes(4))
        sending = (time.process_time() - started) / packets
        [receiving] = struct.unpack("d", ours.recv(8))
    return sending * 1e6, receiving * 1e6


def _bare_receiver(into: socket.socket, report: socket.socket) -> None:
    report.send(b".")
    into.recv(LARGEST_FRAME, socket.MSG_PEEK)
    # The kernel's own timeout, since Python's would add a system call to each frame.
    into.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 300_000))
    started, sound = time.process_time(), 0
    try:
        while True:
            frame = into.recv(LARGEST_FRAME)
            sound += zlib.crc32(frame[:-4]) == int.from_bytes(frame[-4:])
    except BlockingIOError:
        report.send(struct.pack("d", (time.process_time() - started) / sound))
