"""What would crash BMv2, such as a stack index out of range, drops the packet here."""

import logging

UNDEFINED = (IndexError, ZeroDivisionError, ValueError)
INGRESS, EGRESS = range(2)

_log = logging.getLogger(__name__)


def report(stage: int, error: Exception) -> None:
    _log.error("a packet was dropped in %s: %r", ("ingress", "egress")[stage], error)
