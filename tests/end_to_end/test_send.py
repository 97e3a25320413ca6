import json
import random
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from mrc_lab import Fault, Lab
from mrc_lab.waiting import wait_for
from tests.conftest import SMALL_FABRIC

MTU = SMALL_FABRIC.mtu


def sample(path, size):
    path.write_bytes(random.Random(size).randbytes(size))
    return path


@pytest.mark.parametrize("size", [0, 1, MTU - 1, MTU, MTU + 1, 2**19])
def test_a_file_arrives_byte_for_byte(lab, mrc, tmp_path, size):
    file = sample(tmp_path / "in", size)
    done = mrc("send", "h0", "h3", file, "--out", tmp_path / "out", "--name", lab.name, "--json")
    assert json.loads(done.stdout)["bytes"] == size
    assert (tmp_path / "out").read_bytes() == file.read_bytes()


def test_bad_arguments_are_explained_and_nothing_is_written(lab, mrc, tmp_path):
    file, name = sample(tmp_path / "in", 10), ("--name", lab.name)
    assert (
        "no host 'h9'"
        in mrc("send", "h0", "h9", file, "--out", tmp_path / "out", *name, status=2).stderr
    )
    assert (
        "cannot read"
        in mrc(
            "send", "h0", "h1", tmp_path / "no", "--out", tmp_path / "out", *name, status=2
        ).stderr
    )
    assert (
        "cannot write"
        in mrc("send", "h0", "h1", file, "--out", tmp_path / "a" / "b", *name, status=2).stderr
    )
    assert (
        "No space left"
        in mrc("send", "h0", "h1", file, "--out", "/dev/full", *name, status=1).stderr
    )
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(("ending", "reason"), [("cut", "retries ran out"), ("interrupt", "")])
def test_a_transfer_that_cannot_finish_leaves_the_old_output_as_it_was(
    lab, tmp_path, ending, reason
):
    out = tmp_path / "out"
    out.write_text("old")
    command = [
        sys.executable,
        "-m",
        "mrc_lab",
        "send",
        "h0",
        "h3",
        "/dev/zero",
        "--out",
        out,
        "--name",
        lab.name,
    ]
    sending = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        assert wait_for(lambda: has_written_into(sending.pid, tmp_path), 60)
        if ending == "cut":
            lab.add_faults([Fault(switch="*", action="down")])
        else:
            sending.send_signal(signal.SIGINT)
        said = sending.communicate(timeout=150)[1]
    finally:
        sending.kill()
        lab.clear_faults()
    assert sending.returncode == (1 if ending == "cut" else 130)
    assert reason in said
    assert "Traceback" not in said
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


def has_written_into(pid, folder):
    """The file has no name until it is whole, so it is found by its descriptor."""
    with suppress(FileNotFoundError):
        descriptors = Path(f"/proc/{pid}/fd").iterdir()
        return any(fd.readlink().parent == folder and fd.stat().st_size for fd in descriptors)
    return False


def test_memory_does_not_grow_with_the_file(engine, tmp_path):
    def peak_kib(lab, size):
        command = [
            sys.executable,
            "-m",
            "mrc_lab",
            "send",
            "h0",
            "h1",
            sample(tmp_path / "in", size),
        ]
        peaks = []

        def has_ended():
            peaks.extend(
                re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{sending.pid}/status").read_text())
            )
            return sending.poll() is not None

        with subprocess.Popen([*command, "--out", tmp_path / "out", "--name", lab.name]) as sending:
            assert wait_for(has_ended, 150)
        assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()
        return int(peaks[-1])

    fast = SMALL_FABRIC.model_copy(update={"t0_per_plane": 1, "t1_per_plane": 1, "link_rate": 2e8})
    with Lab.start(fast, engine=engine) as lab:
        assert peak_kib(lab, 34 * 2**20) - peak_kib(lab, 10 * 2**20) < 8 * 1024


def test_the_output_keeps_its_mode_and_standard_output_gets_the_data_alone(lab, mrc, tmp_path):
    (file := tmp_path / "in").write_text("the data")
    (out := tmp_path / "out").touch(0o600)
    send = "send", "h0", "h3", file, "--name", lab.name, "--out"
    mrc(*send, out)
    assert (out.read_text(), out.stat().st_mode & 0o777) == ("the data", 0o600)
    out.chmod(0o400)
    assert "read-only" in mrc(*send, out, status=2).stderr
    done = mrc(*send, "/dev/stdout")
    assert done.stdout == "the data" and "sha256" in done.stderr
