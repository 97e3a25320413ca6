"""The interfaces and TCP ports of each node, inside a lab's namespace."""

from mrc_bmv2.launch import SwitchOptions
from mrc_fabric import Fabric, Switch, topology
from mrc_fabric.topology import End

_FIRST_GRPC_PORT = 9559
_FIRST_THRIFT_PORT = 19090


def interface_name(end: End) -> str:
    return f"{end.node}_{end.port}"


def host_interfaces(fabric: Fabric, host: int) -> list[str]:
    return [interface_name(End(topology.host_name(host), plane)) for plane in range(fabric.planes)]


def switch_options(fabric: Fabric, switch: Switch) -> SwitchOptions:
    per_plane = fabric.t0_per_plane + fabric.t1_per_plane
    position = switch.plane * per_plane + switch.tier * fabric.t0_per_plane + switch.number
    ports = (port.number for port in topology.ports(fabric, switch))
    interfaces = {port: interface_name(End(switch.name, port)) for port in ports}
    return SwitchOptions(interfaces, _FIRST_GRPC_PORT + position, _FIRST_THRIFT_PORT + position)
