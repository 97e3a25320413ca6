"""The values in force, laid out for reading."""

from mrc_fabric import Fabric, Timing
from mrc_fabric.units import format_duration, format_rate, format_size


def settings(fabric: Fabric, timing: Timing) -> dict[str, str]:
    trimming = (
        f"to {fabric.trimming.size} B, at a depth of {format_size(timing.trim_depth)} "
        f"({format_size(timing.retransmit_trim_depth)} for retransmissions)"
    )
    if not fabric.trimming.enabled:
        trimming = f"off; queues drop at {format_size(timing.drop_depth)}"
    return {
        "fabric": f"{fabric.planes} planes of {fabric.t0_per_plane} T0s and "
        f"{fabric.t1_per_plane} T1s; hosts h0 to h{fabric.host_count - 1}",
        "links": f"{format_rate(fabric.link_rate)}, MTU {fabric.mtu}, UDP port {fabric.udp_port}",
        "trimming": trimming,
        "ECN": "from {} to {}; off on the last hop".format(*map(format_size, timing.ecn_ramp)),
        "transport": f"base round trip {format_duration(timing.base_rtt)}, window "
        f"{format_size(timing.window)}, timeout {format_duration(timing.timeout)} or more",
    }
