"""A lab that is struck while it runs says what happened, and can always be ended."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from mrc_fabric import Fabric
from mrc_host import connect
from mrc_lab import Fault, Lab
from mrc_lab.engines.folder import LabFolder
from mrc_lab.packets.pcap import read_file
from mrc_lab.waiting import wait_for
from tests.conftest import require_engine
from tests.lab.engines.lifecycle.conftest import PATIENCE, supervisor

PAIR = Fabric(planes=1, t0_per_plane=1, t1_per_plane=1, hosts_per_t0=2)


@pytest.fixture
def embedded():
    return require_engine("embedded")


def test_killed_processes_are_named_with_their_cure(engine):
    with Lab.start(PAIR, engine=engine) as lab:

        def kill(process):
            os.kill(int((LabFolder.named(lab.name).path / f"{process}.pid").read_text()), 9)
            assert wait_for(
                lambda: "killed by signal 9" in lab.problems().get(process, ""), PATIENCE
            )
            return lab.problems()[process]

        assert "`mrc fault add reboot --switch p0-t0-0` starts it again" in kill("p0-t0-0")
        lab.add_faults([Fault(switch="p0-t0-0", action="reboot")])
        assert wait_for(lambda: not lab.problems(), PATIENCE)
        assert "`mrc down` and `mrc up`" in kill("h1")
        assert "`mrc down` and `mrc up`" in kill("controller")


def test_of_two_that_race_for_a_name_one_wins_and_it_ends_with_its_folder(machine, embedded):
    racers = [machine.start("up", machine.fabric, "--engine", embedded) for _ in range(2)]
    said = "".join(racer.communicate(timeout=PATIENCE)[1] for racer in racers)
    assert sorted(racer.returncode for racer in racers) == [0, 2]
    assert "up already" in said
    [folder] = machine.labs()
    assert supervisor(folder) in machine.processes()

    shutil.rmtree(folder)  # As a cleaner of temporary files might.
    machine.assert_clean()


def test_down_ends_a_lab_that_is_still_starting(run, machine, embedded):
    starting = machine.start("up", machine.fabric, "--engine", embedded)
    assert wait_for(lambda: list(machine.temporary.glob("*/*/pid")), PATIENCE)
    starting.send_signal(signal.SIGSTOP)
    assert "is down" in run("down").stdout
    starting.send_signal(signal.SIGCONT)
    assert starting.communicate(timeout=PATIENCE)[1].splitlines()[-1].startswith("mrc: the lab ")
    assert starting.returncode == 1
    machine.assert_clean()


def test_ending_a_lab_keeps_its_capture_and_spares_the_next_of_its_name(embedded, tmp_path):
    with Lab.start(PAIR, engine=embedded, name="reused") as first:
        first.start_capture(tmp_path)
        with first.device("h0") as sender, first.device("h1") as receiver:
            qp, _ = connect(sender, receiver)
            qp.write(sender.register(1000), receiver.register(1000).remote)
            sender.wait(PATIENCE).check()
        Lab.attach("reused").stop()
        assert any(frame.length > 1000 for frame in read_file(tmp_path / "h0--p0-t0-0.pcap"))
        with Lab.start(PAIR, engine=embedded, name="reused") as second:
            first.stop()
            assert not second.problems()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_send_that_is_ended_leaves_the_old_file_and_no_other(lab, tmp_path, ending):
    pipe, out = tmp_path / "pipe", tmp_path / "out"
    os.mkfifo(pipe)
    out.write_text("old")
    send = ["send", "h0", "h1", pipe, "--out", out, "--name", lab.name]
    sending = subprocess.Popen([sys.executable, "-m", "mrc_lab", *send], stderr=subprocess.PIPE)
    with pipe.open("wb") as source:
        source.write(bytes(2**18))  # More than a pipe holds, so the sending has begun.
        sending.send_signal(ending)
    said = sending.communicate(timeout=PATIENCE)[1]
    assert said.endswith(b"mrc: interrupted\n") or ending != signal.SIGINT
    assert sorted(tmp_path.iterdir()) == [out, pipe]
    assert out.read_text() == "old"


def test_more_flapping_than_the_cpu_can_do_can_still_be_cleared(lab):
    flaps = lab.add_faults([Fault(switch="*", action="flap", period="20ms")] * 4)
    assert wait_for(lambda: "wires" not in lab.problems(), PATIENCE)
    assert lab.request("wires", "clear_faults", timeout=10, numbers=[]) == flaps


def test_more_flows_than_a_process_may_usually_open_files(run, machine, embedded):
    scenario = machine.directory / "scenario.yaml"
    flows = {"from": ["h0"] * 40, "to": "h1", "size": 1}
    scenario.write_text(json.dumps({"fabric": "fabric.yaml", "traffic": [flows]}))
    few = 64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, few)}
    assert json.loads(run("run", scenario, "--engine", embedded, "--json", **limited).stdout)["ok"]


def test_ctrl_c_in_a_host_case_of_the_suite_leaves_nothing(machine, embedded):
    suite = machine.start("ptf", "--engine", embedded)
    assert wait_for(lambda: list(machine.temporary.glob("mrc-ptf-*/mrc-host-*")), PATIENCE)
    os.killpg(suite.pid, signal.SIGINT)
    assert suite.communicate(timeout=PATIENCE)[1].endswith("mrc: interrupted\n")
    machine.assert_clean()


def test_ctrl_c_during_the_imports_gives_one_line():
    script = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: "
        "event == 'import' and args[0] == 'typer' and os.kill(os.getpid(), 2))\n"
        "from mrc_lab.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "mrc: interrupted\n")


def test_a_result_is_printed_in_a_locale_that_lacks_its_letters(mrc, machine):
    scenario = machine.directory / "scenario.yaml"
    traffic = 'traffic: [{name: "Zo\\u00eb", from: h0, to: h1, size: 1}]'
    scenario.write_text(f"fabric: fabric.yaml\n{traffic}")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert r"Zo\xeb" in mrc("run", scenario, "--engine", "sim", env=ascii_only).stdout
