"""One T0 kept busy on veths: the CPU time of its whole process, for each 4 KB frame it forwards."""

import itertools
import os
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from mrc_bmv2 import Pipeline
from mrc_bmv2.embedded.switch import EmbeddedSwitch
from mrc_bmv2.launch import SwitchOptions
from mrc_bmv2.queue_setup import set_queues
from mrc_controller import Schema, SwitchAddress, SwitchClient, apply, build_entries
from mrc_fabric import Fabric, Timing
from mrc_fabric.interfaces import Interface
from mrc_host.core import wire
from mrc_host.mrc.headers import Opcode, Write
from mrc_lab.engines.realtime.veth import Veths
from mrc_lab.waiting import wait_for

from .figures import Effort, Figure, Series, Target
from .rig import in_private_network, running

FABRIC = Fabric.from_values(
    {"planes": 1, "t0_per_plane": 2, "t1_per_plane": 4, "hosts_per_t0": 1, "link_rate": "1Gb/s"}
)
FRAMES = 20_000
IN_FLIGHT = 128  # Enough that the switch always has work, and too few for it to trim.
PORTS = range(1, 2 + FABRIC.t1_per_plane)

_LOST_AFTER = 0.2


def measure(effort: Effort) -> Iterator[Figure]:
    samples = in_private_network(_take_samples, effort) if effort.engines else {}
    embedded, bmv2 = (Series(name, samples.get(name, []), "µs") for name in ("embedded", "bmv2"))
    yield Figure("One switch kept busy, CPU per packet", embedded, bmv2, Target(most=0.5))


def _take_samples(effort: Effort) -> dict[str, list[float]]:
    options = {
        engine: SwitchOptions({n: f"{engine}{n}" for n in PORTS}, 9559 + at, 9090 + at)
        for at, engine in enumerate(effort.engines)
    }
    with closing(Veths()) as veths:
        for name in (name for one in options.values() for name in one.interfaces.values()):
            veths.add(name, f"to-{name}")
    with ExitStack() as stack:
        # All are forked before gRPC starts its threads here.
        clocks = {e: stack.enter_context(running(partial(_run, e, options[e]))) for e in options}
        trials = {}
        for engine, cpu in clocks.items():
            _fill(engine, options[engine])
            taps = [Interface(f"to-{name}") for name in options[engine].interfaces.values()]
            trials[engine] = partial(_forward, cpu, taps, _frames(), effort.scaled(FRAMES))
        return effort.take_turns(trials)


def _frames() -> list[bytes]:
    """A write sprayed over every uplink, as a host sends it."""
    frames = []
    for psn in range(64 * FABRIC.t1_per_plane):
        route = FABRIC.topology.path(0, 1, psn % FABRIC.t1_per_plane)
        headers, payload = Write(0, 1, psn * FABRIC.mtu, 0, 2**30).pack(), os.urandom(FABRIC.mtu)
        frame = wire.Framer(0, 1, route, FABRIC.udp_port).frame(
            FABRIC.dscp.trimmable, Opcode.WRITE_MIDDLE, 16, psn, headers, payload, ecn=wire.ECT0
        )
        frames.append(bytes(frame))
    return frames


def _run(engine: str, options: SwitchOptions) -> None:
    if engine == "embedded":
        EmbeddedSwitch(options).run()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    command = options.bmv2_command()
    os.execvp(command[0], command)


def _fill(engine: str, options: SwitchOptions) -> None:
    def is_listening() -> bool:
        with socket.socket() as one, socket.socket() as other:
            ports = zip((one, other), (options.grpc_port, options.thrift_port), strict=True)
            return not any(probe.connect_ex((options.host, port)) for probe, port in ports)

    if not wait_for(is_listening, 60):
        raise RuntimeError(f"the {engine} switch did not start")
    pipeline, t0 = Pipeline.bundled(), FABRIC.topology.path(0, 1, 0).switches[0]
    address = SwitchAddress(engine, options.grpc_address, options.device_id)
    with SwitchClient(address, Schema(pipeline.p4info)) as client:
        entries = build_entries(FABRIC, Timing.of(FABRIC, real_time=True), t0)
        apply(client, pipeline.device_config, entries)
    set_queues(engine, options.thrift_port, PORTS, {})


def _forward(
    cpu: Callable[[], float], taps: list[Interface], frames: list[bytes], count: int
) -> float:
    """Microseconds for each frame that came out whole."""
    (source, *sinks), endless = taps, itertools.cycle(frames)
    started, forwarded, in_flight = cpu(), 0, 0
    while forwarded < count or in_flight:
        for frame in itertools.islice(endless, IN_FLIGHT - in_flight if forwarded < count else 0):
            source.send(frame)
            in_flight += 1
        ready = select.select(sinks, [], [], _LOST_AFTER)[0]
        arrived = [frame for sink in ready for frame in sink.receive()]
        forwarded += sum(len(frame) == len(frames[0]) for frame in arrived)
        in_flight = max(in_flight - len(arrived), 0) if ready else 0
        if not forwarded and not wait_for(lambda: select.select(sinks, [], [], 0)[0], 10):
            raise RuntimeError("the switch forwards nothing")
    return (cpu() - started) / forwarded * 1e6
