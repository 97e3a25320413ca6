"""The controller against real P4Runtime servers: BMv2's, and the embedded switch's."""

import socket
import subprocess
from dataclasses import replace
from ipaddress import IPv6Network

import pytest

from mrc_bmv2 import Pipeline
from mrc_bmv2.launch import SwitchOptions
from mrc_controller import (
    Applied,
    Entry,
    Schema,
    SwitchAddress,
    SwitchClient,
    SwitchError,
    apply,
    apply_all,
    build_entries,
)
from mrc_controller.client import BATCH_SIZE, Update
from mrc_controller.reconciler import Reconciler
from mrc_controller.tables import OWNED_TABLES, route_entry
from mrc_fabric import Switch, Timing
from mrc_lab.bundled import EXAMPLES
from mrc_lab.conformance.bench import is_listening, switch_command
from mrc_lab.waiting import wait_for
from tests.conftest import SMALL_FABRIC

PIPELINE = Pipeline.bundled()
SCHEMA, CONFIG = Schema(PIPELINE.p4info), PIPELINE.device_config
ENTRIES = build_entries(SMALL_FABRIC, Timing.of(SMALL_FABRIC, real_time=True), Switch(0, 0, 0))
OPTIONS = SwitchOptions({}, grpc_port=7559, thrift_port=7090)
ADDRESS = SwitchAddress("p0-t0-0", OPTIONS.grpc_address)


class Process:
    def __init__(self, engine):
        self.command = switch_command(engine, OPTIONS)

    def start(self):
        self.running = subprocess.Popen(
            self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        assert wait_for(lambda: is_listening(OPTIONS), 60)

    def stop(self):
        self.running.kill()
        self.running.wait()


@pytest.fixture
def process(engine):
    switch = Process(engine)
    switch.start()
    yield switch
    switch.stop()


@pytest.fixture
def client(process):
    with SwitchClient(ADDRESS, SCHEMA, timeout=60) as connected:
        yield connected


def held(client):
    return sorted(map(str, client.read_entries(OWNED_TABLES)))


def test_a_second_apply_writes_nothing_and_a_later_one_only_the_difference(client):
    assert apply(client, CONFIG, ENTRIES) == Applied(pipeline_loaded=True, writes=len(ENTRIES))
    wanted = held(client)
    assert len(wanted) == len(ENTRIES)
    assert apply(client, CONFIG, ENTRIES) == Applied(pipeline_loaded=False, writes=0)

    *_, changed, removed = map(SCHEMA.bind, ENTRIES)
    stray = SCHEMA.bind(route_entry(IPv6Network("2001:db8::/32"), 1))
    with client.primary():
        client.write(
            [
                Update("modify", replace(changed, params={"port": 9})),
                Update("delete", removed),
                Update("insert", stray),
            ]
        )
    assert apply(client, CONFIG, ENTRIES) == Applied(pipeline_loaded=False, writes=3)
    assert held(client) == wanted


def test_more_entries_than_one_batch_holds(client):
    routes = [route_entry(IPv6Network(f"2001:db8:{n:x}::/48"), 1) for n in range(BATCH_SIZE + 7)]
    assert apply(client, CONFIG, routes).writes == len(routes)
    assert len(held(client)) == len(routes)


def test_another_program_is_loaded_and_its_default_entries_reconcile(client):
    naive = Pipeline.beside(EXAMPLES / "naive_switch" / "compiled" / "naive.json")
    apply(client, CONFIG, ENTRIES)
    default = Entry("fib", {}, "send", {"port": 3}, is_default=True)
    with SwitchClient(ADDRESS, Schema(naive.p4info), timeout=60) as other:
        assert apply(other, naive.device_config, [default], ["fib"]) == Applied(True, 1)
        assert apply(other, naive.device_config, [default], ["fib"]) == Applied(False, 0)
        assert (
            apply(
                other, naive.device_config, [replace(default, params={"port": 4})], ["fib"]
            ).writes
            == 1
        )


def test_a_refused_write_names_the_switch_the_entry_and_the_reason(client):
    apply(client, CONFIG, ENTRIES)
    fresh = SCHEMA.bind(route_entry(IPv6Network("2001:db8::/32"), 1))
    with client.primary(), pytest.raises(SwitchError) as error:
        client.write([Update("insert", fresh), Update("insert", SCHEMA.bind(ENTRIES[-1]))])
    assert str(error.value).startswith(
        "p0-t0-0: cannot insert ingress.routing.routes[destination=fcbb:bbbb:8001::/48] "
        "-> ingress.routing.forward(port=4): ALREADY_EXISTS"
    )


def test_a_lost_election_is_an_error_and_a_switch_in_order_needs_none(client):
    apply(client, CONFIG, ENTRIES)
    with SwitchClient(ADDRESS, SCHEMA, timeout=60, election_id=2**64) as rival, rival.primary():
        assert apply(client, CONFIG, ENTRIES).writes == 0
        with pytest.raises(
            SwitchError, match=r"p0-t0-0: lost the election to a client with id \(1, 0\)"
        ):
            apply(client, CONFIG, ENTRIES[:-1])
    assert apply(client, CONFIG, ENTRIES[:-1]).writes == 1


def test_switches_that_are_absent_or_mute_are_named_and_do_not_hold_back_the_rest(client):
    with (
        socket.create_server(("127.0.0.1", 7560)),
        SwitchClient(SwitchAddress("mute", "127.0.0.1:7560"), SCHEMA, timeout=0.5) as mute,
        SwitchClient(SwitchAddress("absent", "127.0.0.1:7561"), SCHEMA) as absent,
        pytest.raises(SwitchError) as error,
    ):
        apply_all(CONFIG, dict.fromkeys([mute, absent, client], ENTRIES))
    assert str(error.value).splitlines() == [
        "mute: no answer from 127.0.0.1:7560 in 0.5 s",
        "absent: unreachable at 127.0.0.1:7561",
    ]
    assert len(held(client)) == len(ENTRIES)


def test_a_reconciler_fills_a_switch_that_comes_back_empty(process):
    reconciler = Reconciler(ADDRESS, SCHEMA, CONFIG, lambda: ENTRIES, prepare=lambda: None)
    reconciler.start()
    try:
        assert wait_for(lambda: reconciler.problem is None, 60)
        process.stop()
        assert wait_for(lambda: reconciler.problem == f"p0-t0-0: unreachable at {ADDRESS.grpc}", 60)
        process.start()
        assert wait_for(lambda: reconciler.problem is None, 60)
        assert reconciler.writes == 2 * len(ENTRIES)
    finally:
        reconciler.stop()
