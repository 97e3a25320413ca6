"""The one table builder: from a fabric to the entries of one switch."""

from collections.abc import Iterator
from enum import IntEnum

from mrc_controller.entries import Entry
from mrc_fabric import Fabric, Switch, Timing, addresses, topology
from mrc_fabric.fabric import CONTROL_FRAME
from mrc_fabric.timing import WIRE_OVERHEAD
from mrc_fabric.topology import Port

# The controller removes what it did not ask for from these tables, and touches no others.
OWNED_TABLES = ("classes", "queues", "trimming", "ecn_ramps", "ports", "local_sids", "routes")

_SID_PREFIX = addresses.BLOCK_BITS + addresses.SID_BITS


class Queue(IntEnum):
    DATA = 0
    TRIMMED = 4
    CONTROL = 7


class TrafficClass(IntEnum):
    NO_TRIM = 0  # Also every DSCP without an entry.
    TRIMMABLE = 1
    RETRANSMISSION = 2
    TRIMMED = 3
    CONTROL = 4


def build_entries(fabric: Fabric, timing: Timing, switch: Switch) -> list[Entry]:
    """Routes come last, so that a switch being filled forwards nothing before it is ready."""
    ports = list(topology.ports(fabric, switch))
    entries = list(class_entries(fabric))
    for port in ports:
        entries += _queue_entries(fabric, timing, port)
        entries.append(port_entry(port.number, port.number, switch.mac, port.neighbor_mac))
    entries.append(sid_entry(addresses.container([switch.usid])))
    entries += [route_entry(addresses.container([p.neighbor_usid]), p.number) for p in ports]
    return entries


def queue_rates(fabric: Fabric) -> dict[int, int]:
    """Packets per second at which each queue's usual frame fills a link, for BMv2's scheduler."""
    frames = {
        Queue.DATA: fabric.data_frame,
        Queue.TRIMMED: fabric.trimming.size,
        Queue.CONTROL: CONTROL_FRAME,
    }
    # Rounded up: a queue slower than the hosts' pacing would fill under a single flow.
    return {
        queue: int(fabric.link_rate / 8 / (frame + WIRE_OVERHEAD)) + 1
        for queue, frame in frames.items()
    }


def sid_entry(sid: int) -> Entry:
    lengths = {"block_bits": addresses.BLOCK_BITS, "sid_bits": addresses.SID_BITS}
    return Entry("local_sids", {"destination": (sid, _SID_PREFIX)}, "un", lengths)


def route_entry(prefix: int, logical_port: int, length: int = _SID_PREFIX) -> Entry:
    return Entry("routes", {"destination": (prefix, length)}, "forward", {"port": logical_port})


def port_entry(logical_port: int, port: int, source_mac: int, neighbor_mac: int) -> Entry:
    params = {"port": port, "source_mac": source_mac, "neighbor_mac": neighbor_mac}
    return Entry("ports", {"logical_port": logical_port}, "attach", params)


def class_entries(fabric: Fabric) -> Iterator[Entry]:
    classes = {
        fabric.dscp.trimmable: TrafficClass.TRIMMABLE,
        fabric.dscp.trimmable_retx: TrafficClass.RETRANSMISSION,
        fabric.dscp.trimmed: TrafficClass.TRIMMED,
        fabric.dscp.trimmed_lasthop: TrafficClass.TRIMMED,
        fabric.dscp.control: TrafficClass.CONTROL,
    }
    for dscp, class_id in classes.items():
        yield Entry("classes", {"dscp": dscp}, "set_class", {"class_id": class_id})


def queue_entry(port: int, class_id: int, queue: int, limit: int, min_charge: int = 0) -> Entry:
    params = {"queue": queue, "limit": limit, "min_charge": min_charge}
    return Entry("queues", {"port": port, "class_id": class_id}, "set_queue", params)


def trim_entry(port: int, class_id: int, size: int, dscp: int, limit: int) -> Entry:
    params = {"size": size, "dscp": dscp, "queue": Queue.TRIMMED, "limit": limit}
    return Entry("trimming", {"port": port, "class_id": class_id}, "trim", params)


def ecn_entry(port: int, min_depth: int, max_depth: int) -> Entry:
    params = {"min_depth": min_depth, "max_depth": max_depth}
    return Entry("ecn_ramps", {"port": port, "queue": Queue.DATA}, "ramp", params)


def _queue_entries(fabric: Fabric, timing: Timing, port: Port) -> Iterator[Entry]:
    trim_depths = {
        TrafficClass.TRIMMABLE: timing.trim_depth,
        TrafficClass.RETRANSMISSION: timing.retransmit_trim_depth,
    }
    if not fabric.trimming.enabled:
        trim_depths = {}
    for class_id in (TrafficClass.NO_TRIM, TrafficClass.TRIMMABLE, TrafficClass.RETRANSMISSION):
        limit = trim_depths.get(class_id, timing.drop_depth)
        yield queue_entry(port.number, class_id, Queue.DATA, limit, timing.min_data_charge)
    yield queue_entry(port.number, TrafficClass.TRIMMED, Queue.TRIMMED, timing.plane_bdp)
    yield queue_entry(port.number, TrafficClass.CONTROL, Queue.CONTROL, timing.plane_bdp)

    mark = fabric.dscp.trimmed_lasthop if port.faces_host else fabric.dscp.trimmed
    for class_id in trim_depths:
        yield trim_entry(port.number, class_id, fabric.trimming.size, mark, timing.plane_bdp)
    if not port.faces_host:
        yield ecn_entry(port.number, *timing.ecn_ramp)
