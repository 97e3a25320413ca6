"""A fabric in a few words and figures."""

from mrc_fabric import Fabric, Timing
from mrc_fabric.depths import Depths
from mrc_lab.pages.axes import rate


def describe_fabric(fabric: Fabric) -> str:
    planes = f"{fabric.planes} plane{'s' * (fabric.planes > 1)}"
    nodes = f"{fabric.switch_count:,} switches, {fabric.host_count:,} hosts"
    transport = "RoCE" if fabric.transport == "roce" else (fabric.transport or "mrc").upper()
    routing = "ECMP" if fabric.uses_ecmp else "SRv6"
    return f"{transport} over {routing} · {planes} of {rate(fabric.link_rate)}, {nodes}"


def trim_threshold(fabric: Fabric, *, real_time: bool) -> int:
    """In bytes."""
    return Depths.of(fabric, Timing.of(fabric, real_time=real_time)).trim
