"""`sim`, and the commands that start no lab, use nothing that only Linux has."""

import subprocess
import sys

import pytest

from mrc_lab import bundled

AS_IF_ELSEWHERE = """
import os, select, socket, sys
import psutil  # It has code for each system, and must load this one's.

for module, names in (
    (os, "memfd_create eventfd sched_getaffinity pidfd_open unshare setns"),
    (select, "epoll"),
    (socket, "AF_PACKET AF_NETLINK"),
):
    for name in names.split():
        vars(module).pop(name, None)
for name in "pyroute2", "mrc_fabric.interfaces", "mrc_lab.engines.namespace":
    sys.modules[name] = None  # Importing it now fails.

import types
from mrc_lab.cli import main, options, up
from mrc_lab.engines import choice
from mrc_lab.ops import doctor

# For our modules alone: libraries would go looking for another system's own.
doctor.sys = choice.sys = options.sys = up.sys = types.SimpleNamespace(platform="darwin")
main()
"""
SCENARIO = """
fabric: {planes: 2, t0_per_plane: 2, t1_per_plane: 1, hosts_per_t0: 1}
traffic: [{from: h0, to: h1, size: 64KiB}]
"""


@pytest.fixture
def elsewhere(tmp_path):
    def run(*arguments, status=0):
        command = [sys.executable, "-c", AS_IF_ELSEWHERE, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=150)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_a_scenario_runs_on_sim(elsewhere, tmp_path):
    (tmp_path / "scenario.yaml").write_text(SCENARIO)
    told = elsewhere("run", "scenario.yaml", "--pcap", "captures")
    assert "engine: sim (network namespaces need Linux)" in told
    assert '"icrc_ok": true' in elsewhere("decode", "--json", "captures/h0--p0-t0-0.pcap")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--help"], "Usage"),
        (["doctor"], "engines here: sim"),
        (["init", "mine"], "Wrote mine"),
        (["tables", bundled.EXAMPLES / "fabric.yaml", "p0-t1-0"], "fcbb:bbbb"),
        (["demo"], "arrived intact"),
        (["compose", bundled.EXAMPLES / "fabric.yaml"], "wrote docker-compose.yml"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_commands_that_start_no_lab(elsewhere, arguments, expected):
    assert expected in elsewhere(*arguments)


@pytest.mark.parametrize("command", ["up", "status", "down"])
def test_the_others_say_that_they_need_linux(elsewhere, command):
    assert "Linux" in elsewhere(command, status=2)
