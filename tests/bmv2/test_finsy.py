"""Unmodified finsy, on both servers.

It needs a newer protobuf than p4runtime's stubs allow, so `make test` gives it an environment of
its own inside this one.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.bmv2.features import CPU_PORT, compiled
from tests.bmv2.process import TIMEOUT, running

PYTHON = Path(sys.prefix, "finsy", "bin", "python")
CONTROLLER = Path(__file__).with_name("finsy_controller.py")

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="finsy is absent; run `make finsy`")


@pytest.fixture
def empty(switch):
    with running(switch.engine, cpu_port=CPU_PORT) as process:
        yield process


def play(scene, switch, program):
    command = [PYTHON, CONTROLLER, scene, switch.options.grpc_address, compiled(program).json_path]
    environment = os.environ | {"no_grpc_proxy": "127.0.0.1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_it_connects_to_an_empty_switch_and_twice_at_once(empty):
    assert play("connect", empty, "control_plane") == {
        "empty at first": True,
        "primary": [True, False],
        "second knows the pipeline": True,
    }


def test_it_writes_reads_and_clears_tables_and_finds_one_refusal_in_500(switch):
    assert play("tables", switch, "control_plane") == {
        "metadata": "mine",
        "refused": {"250": "ALREADY_EXISTS"},
        "entries": 500,
        "left": 0,
    }


def test_it_programs_selectors_in_both_ways(switch):
    assert play("profiles", switch, "profiles") == {"weights": [1, 3], "members": 2, "left": 0}


def test_it_learns_a_station_sees_it_time_out_and_reads_a_large_counter(switch):
    with ThreadPoolExecutor() as pool:
        seen = pool.submit(play, "stream", switch, "controller")
        assert switch.receive() == (3, b"\1ab")
        switch.send([(2, bytes([1, 9, 0]))])
    assert seen.result() == {
        "packet-in": {"port": 2, "reason": 5, "detail": 9},
        "digest": {"source": 9, "port": 2},
        "idle": [9],
        "cells": 65_536,
    }
