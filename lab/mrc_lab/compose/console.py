"""The `console` service. It has a network of its own, and shares only the lab's sockets."""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from mrc_lab.console import server
from mrc_lab.console.guard import LOOPBACK_NAMES, new_token
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.waiting import wait_for

_START_SECONDS = 60
_RESTART_SECONDS = 5  # As in node.sh.


def run_console(folder: LabFolder, port: int) -> None:
    # Every address of the container: Docker publishes the port on the machine's 127.0.0.1 alone.
    listener, token = server.listen(port, ""), _lasting_token()
    print(server.address_of(listener, token), flush=True)
    threading.Thread(target=_end_with_lab, args=(folder,), daemon=True).start()
    server.serve(folder, listener, token, (*LOOPBACK_NAMES, "console"))


def _lasting_token() -> str:
    """The container's files outlast its restarts, and so an open page keeps its right to act."""
    file = Path(tempfile.gettempdir(), "mrc-console-token")
    if not (file.exists() and file.read_text()):
        file.touch(0o600)
        file.write_text(new_token())
    return file.read_text()


def _end_with_lab(folder: LabFolder) -> None:
    """A lab that returns has a new /dev/shm, which only a restart of this container can join."""
    wait_for(folder.is_running, _START_SECONDS)
    while folder.is_running():
        time.sleep(1)
    print(
        f"the lab service has gone; restarting in {_RESTART_SECONDS} s", file=sys.stderr, flush=True
    )
    time.sleep(_RESTART_SECONDS)
    os._exit(1)
