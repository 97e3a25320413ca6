"""The conformance suite. Only the names in `__all__`, for writing an adapter, are public."""

from mrc_lab.conformance.target import Target
from ptf_tests.adapter import Adapter, NotSupported, Queue, Refused, Sid, Trim, TrimCounters

__all__ = ["Adapter", "NotSupported", "Queue", "Refused", "Sid", "Target", "Trim", "TrimCounters"]
