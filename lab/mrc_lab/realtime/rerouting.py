"""How the owner of the links tells the controller which of them ECMP must avoid."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from mrc_fabric import MrcError
from mrc_host.channel import Channel
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.replacing import replacing

_FILE = "failed-links.json"  # On disk, so that a controller that was away learns of them too.
_TIMEOUT = 60

_log = logging.getLogger(__name__)


def failed_links(folder: LabFolder) -> frozenset[str]:
    file = folder.path / _FILE
    return frozenset(json.loads(file.read_text()) if file.exists() else ())


class Announcer:
    def __init__(self, folder: LabFolder) -> None:
        self._folder = folder
        self._caller = ThreadPoolExecutor(1)  # Faults keep their times while switches are written.
        (folder.path / _FILE).unlink(missing_ok=True)

    def announce(self, failed: frozenset[str]) -> None:
        with replacing(self._folder.path / _FILE) as file:
            json.dump(sorted(failed), file)
        self._caller.submit(self._call)

    def _call(self) -> None:
        try:
            socket = self._folder.socket("controller")
            with closing(Channel.connect(socket, "the controller")) as channel:
                channel.call("reroute", timeout=_TIMEOUT)
        except MrcError as error:
            _log.error("routes were not repaired: %s", error)
