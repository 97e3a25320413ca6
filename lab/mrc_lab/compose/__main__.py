"""What each container of the lab's image runs. The generated compose files are its only caller.

Usage: python -m mrc_lab.compose lab FABRIC_JSON... | controller | host NAME | console PORT
                                 | ptf [OPTION...]

Each service imports its own part late: unlike forked processes, containers share no memory.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from mrc_fabric import Fabric, MrcError, topology
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.realtime.processes import prepare_process


def _folder() -> LabFolder:
    return LabFolder.named(os.environ["MRC_LAB"])


def _p4() -> Path | None:
    return Path(os.environ["MRC_P4"]) if "MRC_P4" in os.environ else None


def _lab(*pieces: str) -> None:
    from mrc_lab.compose.owner import run_owner

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    fabric = Fabric.from_values(json.loads("".join(pieces)))
    run_owner(_folder(), fabric, os.environ["MRC_ENGINE"], _p4())


def _controller() -> None:
    from mrc_lab.realtime.controller import Controller

    Controller(_folder()).run()


def _host(name: str) -> None:
    from mrc_host.agent import Agent
    from mrc_lab.realtime.naming import host_interfaces

    folder = _folder()
    fabric = folder.spec.fabric
    host = topology.find_host(fabric, name)
    Agent(fabric, host, host_interfaces(fabric, host), folder.socket(name)).run()


def _console(port: str) -> None:
    from mrc_lab.compose.console import run_console

    run_console(_folder(), int(port))


def _ptf(*arguments: str) -> None:
    from mrc_lab.compose.ptf import run_ptf

    run_ptf(os.environ["MRC_ENGINE"], _p4(), arguments)


_SERVICES: dict[str, Callable[..., None]] = {
    "lab": _lab,
    "controller": _controller,
    "host": _host,
    "console": _console,
    "ptf": _ptf,
}

if __name__ == "__main__":
    try:
        prepare_process()
        _SERVICES[sys.argv[1]](*sys.argv[2:])
    except (MrcError, OSError) as error:
        sys.exit(str(error))
