"""What the two halves of a connected QP both know."""

from collections import deque
from dataclasses import dataclass

from mrc_fabric import Fabric, Timing
from mrc_host.alarms import Alarms
from mrc_host.peer import Peer
from mrc_host.ports import Ports
from mrc_host.work import Completion, QpInfo


@dataclass(frozen=True)
class Connection:
    fabric: Fabric
    timing: Timing
    local: QpInfo
    remote: QpInfo
    peer: Peer
    ports: Ports
    alarms: Alarms
    completions: deque[Completion]
