"""The script that runs each node's container, here around a stand-in process and without Docker."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mrc_fabric import Switch
from mrc_lab.engines.compose import node_control
from mrc_lab.engines.folder import LabFolder
from mrc_lab.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script reads /proc")

SCRIPT = Path(node_control.__file__).with_name("node.sh")
SWITCH = Switch(0, 1, 0)
OWNER = """
import pathlib, sys
from mrc_lab.engines.compose.node_control import NodeControl
from mrc_lab.engines.folder import LabFolder
NodeControl(LabFolder(pathlib.Path(sys.argv[1]))).open_fifos(sys.argv[2:])
print(flush=True)
sys.stdin.read()
"""


class Node:
    def __init__(self, folder):
        self.control = node_control.NodeControl(LabFolder(folder))
        self.owner = subprocess.Popen(
            [sys.executable, "-c", OWNER, folder, SWITCH.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.owner.stdout.readline()
        self._folder = folder

    def start(self):
        self.script = subprocess.Popen(
            ["sh", SCRIPT, SWITCH.name, "-c", "echo $$; exec sleep 600"],
            env=os.environ | {"MRC_STATE_DIR": str(self._folder), "MRC_LAB": ".", "RUN": "sh"},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def next_process(self):
        return Path("/proc", self.script.stdout.readline().decode().strip())


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    yield node
    node.owner.communicate()
    node.script.terminate()
    node.script.communicate()


def test_power(node):
    node.start()
    first = node.next_process()
    node.control.set_power(SWITCH, False)
    assert wait_for(lambda: not first.exists(), 30)
    node.control.set_power(SWITCH, True)
    second = node.next_process()
    # A reboot that takes no time.
    node.control.set_power(SWITCH, False)
    node.control.set_power(SWITCH, True)
    assert node.next_process().exists()
    assert not second.exists()


def test_it_stays_off_if_started_during_a_fault(node):
    node.control.set_power(SWITCH, False)
    node.start()
    assert wait_for(lambda: node.control.read_times([SWITCH.name]), 30)
    assert list(node.control.read_times([SWITCH.name])[SWITCH.name]) == ["/proc/uptime"]
    assert not node.control.should_work(SWITCH.name)
    node.control.set_power(SWITCH, True)
    assert node.next_process().exists()
    assert node.control.should_work(SWITCH.name)


def test_a_crash_ends_the_container(node):
    node.start()
    os.kill(int(node.next_process().name), 9)
    assert node.script.wait(30) == 137


def test_the_process_ends_with_the_owner(node):
    node.start()
    process = node.next_process()
    node.owner.kill()
    assert wait_for(lambda: not process.exists(), 30)
