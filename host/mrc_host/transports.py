"""The transports, by the name that a fabric or scenario gives."""

from collections.abc import Callable
from random import Random

from mrc_fabric import Fabric, Timing
from mrc_host.endpoint import Endpoint
from mrc_host.roce.endpoint import RoceEndpoint
from mrc_host.transport import AnyTransport

_TRANSPORTS: dict[str, Callable[[Fabric, Timing, int, Random], AnyTransport]] = {
    "mrc": Endpoint,
    "roce": RoceEndpoint,
}


def open_transport(fabric: Fabric, timing: Timing, host: int, random: Random) -> AnyTransport:
    return _TRANSPORTS[fabric.transport or "mrc"](fabric, timing, host, random)
