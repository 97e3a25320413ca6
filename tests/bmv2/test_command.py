"""`mrc switch`, as a user starts it."""

import json
import select
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from random import Random
from unittest.mock import Mock

import pytest
from scapy.arch.linux import L2ListenSocket

from mrc_bmv2 import queue_setup
from mrc_bmv2.embedded.command import parse_flags, switch_options
from mrc_bmv2.launch import SwitchOptions
from mrc_bmv2.queue_setup import set_queues
from mrc_fabric import InputError
from mrc_fabric.interfaces import Interface
from tests.bmv2.features import compiled
from tests.bmv2.process import MRC, TIMEOUT, free_ports, running, veths
from tests.conftest import require_engine

PROGRAM = compiled("control_plane").json_path
TO_PORT_7 = bytes.fromhex("0000 0001 00")  # The program's constant entry sends this to port 7.


def own_ports():
    grpc_port, thrift_port = free_ports(2)
    return ["--thrift-port", str(thrift_port), "--", "--grpc-server-addr", f"127.0.0.1:{grpc_port}"]


def test_bmv2s_command_line_gives_the_same_switch():
    options = SwitchOptions({1: "a", 300: "b"}, 5, 6, 7, "ipc://x", "[::1]", 3, 9, cpu_port=10)
    assert switch_options(parse_flags(options.bmv2_command()[1:])) == options


def test_the_defaults_are_bmv2s_but_for_loopback():
    expected = SwitchOptions({}, 9559, 9090, device_id=0, host="127.0.0.1", priority_queues=1)
    assert switch_options(parse_flags(["--no-p4"])) == expected


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--no-p4 --pcap", "cannot honour --pcap"),
        ("--no-p4 --log-file=x", "cannot honour --log-file;"),
        ("--nanolog ipc://x program.json", "cannot honour --nanolog"),
        ("--no-p4 -- --cpu-port 0", "--cpu-port.*from 1 to 511"),
        ("--no-p4 -i 9@a -- --cpu-port 9", "both -i and --cpu-port"),
        ("--no-p4 -- --cpu-port 511", "is the drop port"),
        ("--no-p4 -- --grpc-server-ssl", "cannot honour --grpc-server-ssl"),
        ("--no-p4 --notifications-addr ipc://x", "sends no notifications"),
        ("", "either PROGRAM.json or --no-p4"),
        ("--no-p4 program.json", "either PROGRAM.json or --no-p4"),
        ("--no-p4 -i eth0", "'eth0' is not N@IFACE"),
        ("--no-p4 -i 512@eth0", "from 0 to 511"),
        ("--no-p4 -i 1@a -i 1@b", "one port number twice"),
        ("--no-p4 -- --priority-queues 0", "--priority-queues.*from 1 to 32"),
        ("--no-p4 -- --grpc-server-addr 9559", "not HOST:PORT"),
        ("--no-p4 --log-level loud", "--log-level"),
    ],
)
def test_a_wrong_flag_is_named(flags, named):
    with pytest.raises(InputError, match=named):
        switch_options(parse_flags(flags.split()))


def test_what_cannot_start_gets_one_line(mrc, tmp_path):
    unsupported = json.loads(PROGRAM.read_text()) | {"parse_vsets": [{"name": "seen"}]}
    (tmp_path / "sets.json").write_text(json.dumps(unsupported))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in [
            (["absent.json"], "absent.json: no such file"),
            (["sets.json"], "does not support parser value sets (seen)"),
            (["--no-p4", "-i", "1@absent0"], "cannot open interface absent0"),
            (["--no-p4", "--packet-in", "nonsense"], "cannot listen for packets on nonsense"),
            (["--no-p4", "--grpc-server-addr", f"127.0.0.1:{taken.getsockname()[1]}"], "P4Runtime"),
        ]:
            failed = mrc("switch", *own_ports(), *flags, status=2, cwd=tmp_path)
            [line] = failed.stderr.splitlines()
            assert cause in line


def test_a_program_runs_with_no_p4info_and_a_burst_of_jumbo_frames_arrives_exact(tmp_path):
    random = Random(0)
    frames = [TO_PORT_7 + random.randbytes(size) for size in [0, 4091, *[9495] * 600]]
    with running("embedded", shutil.copy(PROGRAM, tmp_path)) as switch:
        assert switch.exchange([(1, frame) for frame in frames]) == [(7, frame) for frame in frames]


def test_the_drop_port_can_be_moved(switch):
    with running(switch.engine, drop_port=7) as moved, moved.client() as client:
        client.load(compiled("control_plane"))
        assert moved.exchange([(1, TO_PORT_7), (1, bytes(5))]) == [(0, bytes(5))]


def test_a_rate_set_over_thrift_holds_one_queue_back():
    with running("embedded", PROGRAM) as switch:
        set_queues("the switch", switch.options.thrift_port, [7], {0: 1})
        switch.send([(1, TO_PORT_7)] * 100 + [(1, bytes(5))])
        # At one packet a second, a hundred packets would outlast the wait.
        ports = [switch.receive()[0]]
        while ports[-1] == 7:
            ports.append(switch.receive()[0])
        assert len(ports) < 100


@pytest.mark.parametrize("is_reversed", [False, True])
def test_rates_reach_their_queues_however_bmv2_numbers_them(monkeypatch, is_reversed):
    launched, found = SwitchOptions({}, 0, 0).priority_queues, {}

    def set_rate(port, number, rate):
        found[launched - 1 - number if is_reversed else number] = rate

    client = Mock(set_egress_priority_queue_rate=set_rate)
    monkeypatch.setattr(queue_setup, "make_client", lambda *_, **__: client)
    rates = {queue: 100 + queue for queue in range(8)}
    set_queues("the switch", 0, [1], rates)
    assert {queue: found[queue] for queue in rates} == rates


def test_rates_can_be_set_on_a_switch_with_one_queue(switch):
    with running(switch.engine, priority_queues=1) as plain, plain.client() as client:
        client.load(compiled("control_plane"))
        set_queues("the switch", plain.options.thrift_port, [7], {0: 1000})
        assert plain.exchange([(1, TO_PORT_7)]) == [(7, TO_PORT_7)]


def test_it_listens_on_loopback_only():
    with running("embedded") as switch:
        for port in (switch.options.grpc_port, switch.options.thrift_port):
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.2", port))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_even_with_a_client_attached(stop):
    with running("embedded") as switch, switch.client():
        switch.process.send_signal(stop)
        assert switch.process.wait(TIMEOUT) == 0


def test_sigterm_ends_it_as_process_1():
    require_engine("embedded")
    as_process_1 = (
        "import ctypes, signal, subprocess, sys\n"
        "assert ctypes.CDLL(None).unshare(0x20000000) == 0\n"  # A new PID namespace.
        "switch = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)\n"
        "switch.stdout.readline()\n"
        "switch.terminate()\n"
        f"try: sys.exit(switch.wait({TIMEOUT}))\n"
        "finally: switch.kill()\n"
    )
    command = [sys.executable, "-c", as_process_1, *MRC, "switch", "--no-p4", *own_ports()]
    assert subprocess.run(command).returncode == 0


def test_it_forwards_between_interfaces_and_the_program_sees_vlan_tags():
    require_engine("embedded")
    plain = TO_PORT_7 + bytes(range(200))
    tags = ("8100 a07b", "8100 0000", "88a8 0001 8100 0002")
    frames = [plain, *(plain[:12] + bytes.fromhex(tag) + plain[12:] for tag in tags), plain]
    with veths("near1", "near7"):
        command = [*MRC, "switch", PROGRAM, "-i", "1@near1", "-i", "7@near7", *own_ports()]
        sender = Interface("near1-far")
        # Scapy puts tags back by itself, so it checks the switch independently.
        with (
            closing(L2ListenSocket("near7-far")) as receiver,
            subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        ):
            try:
                assert b"P4Runtime on 127.0.0.1:" in process.stdout.readline()
                for frame in frames:
                    sender.send(frame)
                arrived = []
                while len(arrived) < len(frames):
                    assert select.select([receiver], [], [], TIMEOUT)[0]
                    _, frame, _ = receiver.recv_raw()
                    arrived += [frame] if frame.startswith(TO_PORT_7) else []
                assert arrived == frames
            finally:
                process.kill()
