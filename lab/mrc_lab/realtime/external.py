"""Joins an external switch's ports to the lab.

The user's interfaces are opened before the lab leaves their network namespace, and frames are
copied between each and the veth that stands for the switch's port. Nothing is moved or changed,
so nothing needs to be put back, and faults and capture work on these links as on any other.
"""

import socket
from dataclasses import dataclass
from functools import partial

from mrc_fabric import Fabric, InputError
from mrc_fabric.interfaces import Interface
from mrc_fabric.topology import End
from mrc_lab.realtime.naming import interface_name
from mrc_lab.realtime.service import Service
from mrc_lab.realtime.veth import ETHERNET_HEADER, read_mtu


@dataclass(frozen=True)
class Patch:
    outside: Interface
    port: End

    def connect(self, service: Service) -> None:
        inside = Interface(interface_name(self.port))
        service.watch(inside, partial(_copy, inside, self.outside))
        service.watch(self.outside, partial(_copy, self.outside, inside))


def check_interfaces(fabric: Fabric) -> None:
    """Raises InputError unless every interface named can carry the fabric's frames."""
    needed = fabric.data_frame + 4 - ETHERNET_HEADER  # With an immediate.
    present = {name for _, name in socket.if_nameindex()}
    for switch, external in fabric.external.items():
        for port, name in external.ports.items():
            about = f"external.{switch}.ports.{port}"
            if name not in present:
                raise InputError(f"{about}: this machine has no interface {name!r}")
            if (mtu := read_mtu(name)) < needed:
                raise InputError(
                    f"{about}: {name} has an MTU of {mtu}, and needs {needed}; "
                    "raise it, or lower the fabric's mtu"
                )
            try:
                interface = Interface(name)
            except InputError as error:
                raise InputError(f"{about}: {error}; it takes root or CAP_NET_RAW") from None
            has_carrier = interface.has_carrier()
            interface.close()
            if not has_carrier:
                raise InputError(f"{about}: {name} is down, or has no carrier")


def open_patches(fabric: Fabric) -> list[Patch]:
    return [
        Patch(Interface(name), End(switch, port))
        for switch, external in fabric.external.items()
        for port, name in external.ports.items()
    ]


def _copy(source: Interface, target: Interface) -> None:
    for frame in source.receive():
        target.send(frame)
