"""The `lab` service: it owns the links and the state folder, and knows whether all is well."""

import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from mrc_fabric import Fabric
from mrc_lab.compose import health
from mrc_lab.compose.orders import Orders
from mrc_lab.program import open_pipeline
from mrc_lab.realtime.folder import LabFolder, LabSpec
from mrc_lab.realtime.lab import Lab
from mrc_lab.realtime.service import Service
from mrc_lab.realtime.wires import Wires


def run_owner(folder: LabFolder, fabric: Fabric, engine: str, p4: Path | None) -> NoReturn:
    spec = LabSpec(fabric=fabric, engine=engine, composed=True)
    with folder.claim():
        with open_pipeline(p4, engine, fabric) as pipeline:
            folder.describe(spec, pipeline)
        service, orders = Service(), Orders(folder)
        wires = Wires(folder, service, orders.set_power)
        orders.open_lines(spec.processes)
        # In a thread, because one of the processes that it asks is this one.
        threading.Thread(target=_report_health, args=(Lab(folder), orders), daemon=True).start()
        service.serve(folder.socket("wires"), wires.operations)


def _report_health(lab: Lab, orders: Orders) -> NoReturn:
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
            for node, problem in lab.problems().items()
            if not has_worked or node == "wires" or orders.should_work(node)
        ]
        has_worked |= not problems
        with connection, suppress(OSError):
            connection.sendall(("\n".join(problems) or "healthy").encode())
