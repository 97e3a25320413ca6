"""The values in force, laid out for reading."""

from mrc_fabric import Fabric, Timing
from mrc_fabric.depths import Depths
from mrc_fabric.schema import Section
from mrc_fabric.units import format_duration, format_rate, format_size
from mrc_host.roce.endpoint import ack_timeout


def depths(fabric: Fabric) -> Depths:
    return Depths.of(fabric, Timing.of(fabric, real_time=True))


def settings(fabric: Fabric, timing: Timing) -> dict[str, str]:
    external = {"external": ", ".join(fabric.external)} if fabric.external else {}
    return {
        "fabric": f"{fabric.planes} planes of {fabric.t0_per_plane} T0s and "
        f"{fabric.t1_per_plane} T1s; hosts h0 to h{fabric.host_count - 1}",
        **external,
        "links": f"{format_rate(fabric.link_rate)}, MTU {fabric.mtu}, UDP port {fabric.udp_port}",
        "trimming": _trimming(fabric),
        "ECN": _ecn(fabric),
        "transport": _transport(fabric, timing),
        **(_ecmp(fabric) if fabric.uses_ecmp else {}),
    }


def _transport(fabric: Fabric, timing: Timing) -> str:
    if fabric.transport == "roce":
        timeout = format_duration(ack_timeout(fabric, timing))
        return f"RoCE with DCQCN ({fabric.roce_settings.dcqcn}) and no PFC, timeout {timeout}"
    return (
        f"base round trip {format_duration(timing.base_rtt)}, window "
        f"{format_size(timing.window)}, timeout {format_duration(timing.timeout)} or more"
    )


def _ecmp(fabric: Fabric) -> dict[str, str]:
    return {"routing": f"ECMP, repaired after {format_duration(fabric.convergence_time)}"}


def trimming_in_full(fabric: Fabric) -> list[tuple[str, str]]:
    trimming, dscp = fabric.trimming, fabric.dscp
    mark = f"{dscp.trimmed}, or {dscp.trimmed_lasthop} on the last hop"
    cap = f"at most {trimming.max_share * 100:g}% of a port" if trimming.max_share < 1 else "no cap"
    return [
        ("trimming", _trimming(fabric)),
        ("classes", ", ".join(trimming.classes) or "none"),
        ("DSCP", mark if trimming.dscp is None else str(trimming.dscp)),
        ("queue", f"{trimming.queue}, {cap}"),
        ("IP length", "rewritten" if trimming.rewrite_length else "kept"),
        ("ECN", _ecn(fabric)),
        *(("ports", _inline(rule)) for rule in trimming.ports),
        *(("opt out", _inline(rule)) for rule in trimming.opt_out),
    ]


def _trimming(fabric: Fabric) -> str:
    in_force = depths(fabric)
    if fabric.transport == "roce":
        return f"none, since RoCE is never trimmed; queues drop at {format_size(in_force.drop)}"
    if not fabric.trimming.enabled:
        return f"off; queues drop at {format_size(in_force.drop)}"
    return (
        f"to {fabric.trimming.size} B, at a depth of {format_size(in_force.trim)} "
        f"({format_size(in_force.retransmit_trim)} for retransmissions)"
    )


def _ecn(fabric: Fabric) -> str:
    in_force = depths(fabric)
    if in_force.ecn_ramp is None:
        return "off"
    low, high = in_force.ecn_ramp
    span = f"from {format_size(low)} to {format_size(in_force.ecn_step or high)}"
    return f"{span}; {'on every hop' if in_force.marks_last_hop else 'off on the last hop'}"


def _inline(rule: Section) -> str:
    return ", ".join(f"{key}: {value}" for key, value in rule.to_json().items() if value != "*")
