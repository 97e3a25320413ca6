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
        wires = Wires(fabric, service, orders.set_power)
        orders.open_lines(spec.processes)
        # In a thread, because one of the processes that it asks is this one.
        threading.Thread(target=_report_health, args=(Lab(folder),), daemon=True).start()
        service.serve(folder.socket("wires"), wires.operations)


def _report_health(lab: Lab) -> NoReturn:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(health.ADDRESS)
    listener.listen()
    while True:
        connection, _ = listener.accept()
        with connection, suppress(OSError):
            connection.sendall(("\n".join(lab.problems().values()) or "healthy").encode())
