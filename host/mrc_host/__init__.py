"""The MRC transport and its verbs. Only the names in `__all__` are public."""

from mrc_host.verbs import Device, QueuePair, Region, connect, wait_any
from mrc_host.work import Completion, QpInfo, QpStats, RemoteRegion, TransferError

__all__ = [
    "Completion",
    "Device",
    "QpInfo",
    "QpStats",
    "QueuePair",
    "Region",
    "RemoteRegion",
    "TransferError",
    "connect",
    "wait_any",
]
