"""What the two halves of a connected RC QP both know."""

from collections import deque
from dataclasses import dataclass

from mrc_fabric import Fabric, Timing
from mrc_fabric.roce import Dcqcn
from mrc_host.ports import Ports
from mrc_host.work import Completion, QpInfo


@dataclass(frozen=True)
class Connection:
    fabric: Fabric
    timing: Timing
    dcqcn: Dcqcn
    timeout: float
    local: QpInfo
    remote: QpInfo
    ports: Ports
    completions: deque[Completion]
