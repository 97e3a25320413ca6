"""What each container of the lab's image runs. The generated compose files are its only caller.

Usage: python -m mrc_lab.compose lab FABRIC_JSON... | controller | host NAME | console PORT
                                 | ptf [OPTION...]

Each service imports its own part late: unlike forked processes, containers share no memory.
"""

import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from mrc_fabric import Fabric, MrcError
from mrc_lab.compose import health
from mrc_lab.engines.folder import LabFolder, LabSpec, host_interfaces
from mrc_lab.engines.realtime.processes import Service, prepare_process
from mrc_lab.waiting import wait_for

_START_SECONDS = 60
_RESTART_SECONDS = 5  # node.sh waits as long.


def _folder() -> LabFolder:
    return LabFolder.named(os.environ["MRC_LAB"])


def _p4() -> Path | None:
    return Path(os.environ["MRC_P4"]) if "MRC_P4" in os.environ else None


def _controller() -> None:
    from mrc_lab.engines.realtime.controller import Controller

    Controller(_folder()).run()


def _host(name: str) -> None:
    from mrc_host.agent.process import Agent

    folder = _folder()
    fabric = folder.spec.fabric
    host = fabric.topology.find_host(name)
    interfaces = host_interfaces(fabric, host)
    Agent(fabric, host, interfaces, folder.socket(name), folder.filled_file.exists).run()


def _lab(*pieces: str) -> NoReturn:
    """Owns the links and the state folder, and knows whether all is well."""
    from mrc_lab.engines.compose.node_control import NodeControl
    from mrc_lab.engines.program import open_pipeline
    from mrc_lab.engines.realtime.wires import Wires
    from mrc_lab.ops.lab import Lab

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    fabric = Fabric.unpack(json.loads("".join(pieces)))
    folder, engine = _folder(), os.environ["MRC_ENGINE"]
    spec = LabSpec(fabric=fabric, engine=engine, composed=True)
    with folder.claim():
        with open_pipeline(_p4(), engine, fabric) as pipeline:
            folder.describe(spec, pipeline)
        service, control = Service(), NodeControl(folder)
        wires = Wires(folder, service, control.set_power)
        control.open_fifos(spec.processes)
        # This needs a thread, because one of the processes that it asks is this one.
        checks = Lab(folder).problems, control.should_work
        threading.Thread(target=_report_health, args=checks, daemon=True).start()
        service.serve(folder.socket("wires"), wires.operations)


def _report_health(
    find_problems: Callable[[], dict[str, str]], should_work: Callable[[str], bool]
) -> NoReturn:
    """Once the whole lab has worked, a node that is stopped on purpose does not count against it.

    Compose gives up on an unhealthy service at once, even in the `up` that starts the node again.
    """
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(health.ADDRESS)
    listener.listen()
    has_worked = False
    while True:
        connection, _ = listener.accept()
        problems = [
            problem
            for node, problem in find_problems().items()
            if not has_worked or node == "wires" or should_work(node)
        ]
        has_worked |= not problems
        with connection, suppress(OSError):
            connection.sendall(("\n".join(problems) or "healthy").encode())


def _console(port: str) -> None:
    """This service has a network of its own, and shares only the lab's sockets."""
    from mrc_lab.console import server

    folder = _folder()
    # Listen on every address: Docker publishes the port on the machine's 127.0.0.1 alone.
    listener, token = server.listen(int(port), ""), _lasting_token(server.new_token())
    print(server.address_of(listener, token), flush=True)
    threading.Thread(target=_end_with_lab, args=(folder,), daemon=True).start()
    server.serve(folder, listener, token, (*server.LOOPBACK_NAMES, "console"))


def _lasting_token(fresh: str) -> str:
    """Keeps the first token in a file, so that an open page still works after a restart."""
    file = Path(tempfile.gettempdir(), "mrc-console-token")
    if not (file.exists() and file.read_text()):
        file.touch(0o600)
        file.write_text(fresh)
    return file.read_text()


def _end_with_lab(folder: LabFolder) -> None:
    """Exits when the lab does. Only a restart can join the /dev/shm of a lab that returns."""
    wait_for(folder.is_running, _START_SECONDS)
    while folder.is_running():
        time.sleep(1)
    print(
        f"the lab service has gone; restarting in {_RESTART_SECONDS} s", file=sys.stderr, flush=True
    )
    time.sleep(_RESTART_SECONDS)
    os._exit(1)


def _ptf(*arguments: str) -> NoReturn:
    """Runs the suite against the `ptf-switch` service."""
    from mrc_lab.engines.compose.project import PTF_SWITCH

    engine, p4 = os.environ["MRC_ENGINE"], _p4()
    options = {
        "grpc": PTF_SWITCH.grpc_address,
        "thrift_port": PTF_SWITCH.thrift_port,
        "engine": engine,
    }
    target = {
        "adapter": "ptf_tests.adapters.mrc:MrcSwitch",
        "options": options | ({"program": str(p4)} if p4 else {}),
        "device_socket": PTF_SWITCH.packet_in,
        "ports": [1, 2, 3],
        "capabilities": {"host": True},
    }
    file = Path("/tmp/target.json")  # The container's own /tmp.
    file.write_text(json.dumps(target))
    os.execvp("mrc", ["mrc", "ptf", "--target", str(file), *arguments])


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
