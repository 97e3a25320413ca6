"""However a local lab ends, its processes, links and files go with it."""

import json
import os
import signal
import socket

import pytest

from mrc_lab.waiting import wait_for
from tests.conftest import require_engine
from tests.lab.engines.lifecycle.conftest import PATIENCE, supervisor


def start_a_long_run(machine, engine):
    scenario = machine.directory / "scenario.yaml"
    scenario.write_text("fabric: fabric.yaml\ntraffic: [{from: h0, to: h1, size: 32MiB}]")
    command = machine.start("run", scenario, "--engine", engine)
    assert wait_for(lambda: list(machine.temporary.glob("*/*/controller.sock")), PATIENCE)
    return command


def test_two_labs_keep_apart_and_down_leaves_nothing(run, machine, engine):
    interfaces = socket.if_nameindex()
    for name in ("one", "two"):
        run("up", machine.fabric, "--name", name, "--engine", engine)
    assert socket.if_nameindex() == interfaces
    assert "up already" in run("up", machine.fabric, "--name", "one", status=2).stderr
    run("fault", "add", "blackhole", "--plane", "0", "--name", "one")
    run("send", "h0", "h1", machine.fabric, "--out", machine.directory / "copy", "--name", "two")

    run("down", "--name", "one")
    assert json.loads(run("status", "--json", "--name", "two").stdout)["ok"]
    run("down", "--name", "two")
    machine.assert_clean()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_command_is_ended(machine, engine, ending):
    command = start_a_long_run(machine, engine)
    os.killpg(command.pid, ending)  # As a terminal does.
    assert "Traceback" not in command.communicate(timeout=PATIENCE)[1]
    assert command.returncode != 0
    machine.assert_clean()


def test_the_supervisor_is_killed_under_a_command(machine, engine):
    command = start_a_long_run(machine, engine)
    os.kill(supervisor(*machine.labs()), signal.SIGKILL)
    assert command.communicate(timeout=PATIENCE)[1].splitlines()[-1].startswith("mrc: ")
    assert command.returncode == 1
    machine.assert_clean()


def test_a_stale_folder_is_cleared_by_up_and_by_down(run, machine):
    for _ in range(2):
        run("up", machine.fabric, "--engine", require_engine("embedded"))
        os.kill(supervisor(*machine.labs()), signal.SIGKILL)
        assert wait_for(lambda: not machine.processes(), PATIENCE)
    assert "no lab named default is up" in run("status", status=2).stderr
    run("down")
    machine.assert_clean()


def test_the_next_run_clears_what_a_crash_of_everything_left(run, machine):
    command = start_a_long_run(machine, require_engine("embedded"))
    command.send_signal(signal.SIGSTOP)
    os.kill(supervisor(*machine.labs()), signal.SIGKILL)
    assert wait_for(lambda: machine.processes() == [command.pid], PATIENCE)
    command.kill()
    command.communicate()
    [stale] = machine.labs()

    scenario = machine.directory / "short.yaml"
    scenario.write_text("fabric: fabric.yaml\ntraffic: [{from: h0, to: h1, size: 1KiB}]")
    run("run", scenario)
    assert not stale.exists()
    machine.assert_clean()


def test_a_folder_that_is_not_a_labs_is_left_alone(mrc, tmp_path):
    precious = tmp_path / "default/thesis.tex"
    precious.parent.mkdir()
    precious.write_text("all of it")
    environment = os.environ | {"MRC_STATE_DIR": str(tmp_path)}
    refusal = mrc("up", "--engine", require_engine("embedded"), env=environment, status=2)
    assert "not a lab's" in refusal.stderr
    mrc("down", env=environment)
    assert precious.read_text() == "all of it"
