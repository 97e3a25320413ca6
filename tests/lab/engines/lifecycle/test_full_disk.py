"""The disk is a small tmpfs, in the mount namespace that the whole test run has to itself."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from mrc_lab.waiting import wait_for
from tests.conftest import require_engine
from tests.lab.engines.lifecycle.conftest import PATIENCE

FULL = "No space left on device"


@pytest.fixture
def fill(machine):
    """Makes the machine's temporary folder a disk, and gives a way to fill it up."""
    require_engine("embedded")
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "small", machine.temporary]
    if not shutil.which("mount") or subprocess.run(mount).returncode:
        pytest.skip("cannot mount a tmpfs")

    def fill():
        ballast = machine.temporary / "ballast"
        with suppress(OSError):
            ballast.write_bytes(bytes(2**21))
        return ballast

    yield fill
    subprocess.run(["umount", "--lazy", machine.temporary], check=True)


def test_up_says_so_and_works_once_there_is_room(run, machine, fill):
    up = ["up", machine.fabric, "--engine", "embedded"]
    ballast = fill()
    refusal = run(*up, status=2).stderr
    assert f"cannot set the lab up in {machine.temporary}" in refusal
    assert FULL in refusal
    ballast.unlink()
    machine.assert_clean()
    run(*up)
    assert "is down" in run("down").stdout


def test_a_running_lab_carries_on_and_can_be_ended(run, machine, fill, engine):
    file, copy = machine.directory / "file", machine.directory / "copy"
    file.write_bytes(os.urandom(20_000))
    run("up", machine.fabric, "--engine", engine)
    [folder] = machine.labs()
    (folder / "p0-t0-0.pid").unlink()  # So that the reboot has to find room for it.
    ballast = fill()

    run("fault", "add", "reboot", "--switch", "p0-t0-0")
    run("capture", "start", machine.temporary)
    assert FULL in run("send", "h0", "h1", file, "--out", ballast, status=1).stderr
    assert FULL in run("capture", "stop", status=1).stderr
    run("send", "h0", "h1", file, "--out", copy)
    assert copy.read_bytes() == file.read_bytes()
    assert ballast.read_bytes().strip(b"\0") == b""

    assert "is down" in run("down").stdout
    assert wait_for(lambda: not machine.processes() + machine.labs(), PATIENCE)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_output_that_cannot_be_written_is_a_failure():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, "-m", "mrc_lab", "doctor", "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=environment)
    assert (done.returncode, done.stderr.decode()) == (1, f"mrc: standard output: {FULL}\n")
