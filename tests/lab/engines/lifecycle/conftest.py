import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from mrc_lab.waiting import wait_for

PATIENCE = 60
TINY = "{planes: 1, t0_per_plane: 1, t1_per_plane: 1, hosts_per_t0: 2, link_rate: 1Mb/s}"


class Machine:
    """Gives commands a temporary folder of their own, by which all that they leave can be found."""

    def __init__(self, directory):
        self.directory = directory
        self.temporary = directory / "tmp"
        self.temporary.mkdir()
        self.fabric = directory / "fabric.yaml"
        self.fabric.write_text(TINY)
        self.environment = os.environ | {"TMPDIR": str(self.temporary)}
        self.environment.pop("MRC_STATE_DIR", None)

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "mrc_lab", *map(str, arguments)],
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def processes(self):
        marker, found = f"TMPDIR={self.temporary}".encode(), []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if marker in (process / "environ").read_bytes():
                    found.append(int(process.name))
        return found

    def labs(self):
        return sorted(self.temporary.glob("mrc-lab-*/*"))

    def leftovers(self):
        """The empty folder that holds a user's labs does not count."""
        files = [path for path in self.temporary.iterdir() if not path.match("mrc-lab-*")]
        return self.processes() + self.labs() + files

    def assert_clean(self):
        assert wait_for(lambda: not self.leftovers(), PATIENCE), self.leftovers()

    def kill_all(self):
        for process in self.processes():
            with suppress(ProcessLookupError):
                os.kill(process, 9)


def supervisor(folder):
    return int((folder / "pid").read_text())


@pytest.fixture
def run(mrc, machine):
    return partial(mrc, env=machine.environment)


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.kill_all()
