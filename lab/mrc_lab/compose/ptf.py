"""The `ptf` service: the suite, aimed at the `ptf-switch` service."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from mrc_bmv2.launch import SwitchOptions

SWITCH = SwitchOptions({}, 9559, 9090, packet_in="ipc:///dev/shm/ports")


def run_ptf(engine: str, p4: Path | None, arguments: Sequence[str]) -> NoReturn:
    options = {"grpc": SWITCH.grpc_address, "thrift_port": SWITCH.thrift_port, "engine": engine}
    target = {
        "adapter": "ptf_tests.adapters.mrc:MrcSwitch",
        "options": options | ({"program": str(p4)} if p4 else {}),
        "device_socket": SWITCH.packet_in,
        "ports": [1, 2, 3],
        "capabilities": {"host": True},
    }
    file = Path("/tmp/target.json")  # The container's own /tmp.
    file.write_text(json.dumps(target))
    os.execvp("mrc", ["mrc", "ptf", "--target", str(file), *arguments])
