"""`mrc status`: whether a lab is well, and the values in force."""

from typing import TYPE_CHECKING

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName, attach

if TYPE_CHECKING:
    from mrc_fabric import Fabric, Timing
    from mrc_fabric.timing import Depths
    from mrc_lab.engines.realtime.load import Load


commands = typer.Typer()


@commands.command()
def status(name: LabName = "default", as_json: AsJson = False) -> None:
    """Show whether a lab is well, and the values in force."""
    lab = attach(name)
    from mrc_fabric import Timing
    from mrc_lab.engines.folder import switch_options

    fabric, problems = lab.fabric, lab.problems()
    timing = Timing.of(fabric, real_time=True)
    faults = {} if "wires" in problems else lab.faults()
    load = lab.load()
    warnings = [_cpu_warning(load)] if load.limit == "cpu" else []
    switches = {
        switch.name: switch_options(fabric, switch)
        for switch in fabric.topology.switches
        if switch.name not in fabric.external
    }
    if as_json:
        output.print_json(
            {
                "name": name,
                "engine": lab.engine,
                "ok": not problems,
                "problems": problems,
                "warnings": warnings,
                "load": load._asdict() | {"limit": load.limit},
                "fabric": fabric.to_json(),
                "timing": {key: value for key, value in vars(timing).items() if key != "ecn_ramp"},
                "depths": depths(fabric)._asdict(),
                "switches": {
                    switch: {
                        "grpc": o.grpc_address,
                        "device_id": o.device_id,
                        "thrift_port": o.thrift_port,
                    }
                    for switch, o in switches.items()
                },
                "faults": {number: fault.to_json() for number, fault in faults.items()},
            }
        )
    else:
        addresses = [options.grpc_address for options in switches.values()]
        lines = [
            ("lab", f"{name}, on {lab.engine}: {'NOT WELL' if problems else 'healthy'}"),
            *_settings(fabric, timing).items(),
            ("P4Runtime", _span(addresses)),
            ("load", _describe(load)),
            *(("warning", warning) for warning in warnings),
            *((f"fault {number}", str(fault)) for number, fault in faults.items()),
            *(("problem", problem) for problem in problems.values()),
        ]
        print("\n".join(f"{label:<11}{text}" for label, text in lines))
    raise typer.Exit(1 if problems else 0)


def _span(addresses: list[str]) -> str:
    if not addresses:
        return "none; every switch is external"
    return f"{' to '.join(dict.fromkeys((addresses[0], addresses[-1])))}, inside `mrc exec`"


def _describe(load: "Load") -> str:
    if not load.link_share:
        return "no traffic"
    link = f"busiest link {load.link} at {load.link_share:.0%} of its rate"
    if load.process is None:
        return f"{link}; this kernel does not report threads' CPU times"
    return (
        f"{link}; busiest process {load.process}, wanting a core {load.cpu_share:.0%} of the time"
    )


def _cpu_warning(load: "Load") -> str:
    return (
        f"the CPU, and not the queues, limits traffic: no link is full, and {load.process} "
        "cannot keep up. Lower link_rate, use a smaller fabric, or free some cores."
    )


def depths(fabric: "Fabric") -> "Depths":
    from mrc_fabric import Timing
    from mrc_fabric.timing import Depths

    return Depths.of(fabric, Timing.of(fabric, real_time=True))


def _settings(fabric: "Fabric", timing: "Timing") -> dict[str, str]:
    from mrc_fabric.units import format_rate

    external = {"external": ", ".join(fabric.external)} if fabric.external else {}
    return {
        "fabric": fabric.topology.summary,
        **external,
        "links": f"{format_rate(fabric.link_rate)}, MTU {fabric.mtu}, UDP port {fabric.udp_port}",
        "trimming": describe_trimming(fabric),
        "ECN": describe_ecn(fabric),
        **_plugins(fabric, timing),
        **(_ecmp(fabric) if fabric.uses_ecmp else {}),
    }


def _plugins(fabric: "Fabric", timing: "Timing") -> dict[str, str]:
    plugins = fabric.plugins
    lines = {"transport": plugins.pop("transport").cls.describe(fabric, timing)}
    return lines | {"plug-ins": ", ".join(f"{key} {one.name}" for key, one in plugins.items())}


def _ecmp(fabric: "Fabric") -> dict[str, str]:
    from mrc_fabric.units import format_duration

    return {"routing": f"ECMP, repaired after {format_duration(fabric.convergence_time)}"}


def describe_trimming(fabric: "Fabric") -> str:
    from mrc_fabric.units import format_size

    in_force = depths(fabric)
    if not (spec := fabric.transport_spec).trims:
        drop = format_size(in_force.drop)
        return f"none, since {spec.title} is never trimmed; queues drop at {drop}"
    if not fabric.trimming.enabled:
        return f"off; queues drop at {format_size(in_force.drop)}"
    return (
        f"to {fabric.trimming.size} B, at a depth of {format_size(in_force.trim)} "
        f"({format_size(in_force.retransmit_trim)} for retransmissions)"
    )


def describe_ecn(fabric: "Fabric") -> str:
    from mrc_fabric.units import format_size

    in_force = depths(fabric)
    if in_force.ecn_ramp is None:
        return "off"
    low, high = in_force.ecn_ramp
    span = f"from {format_size(low)} to {format_size(in_force.ecn_step or high)}"
    return f"{span}; {'on every hop' if in_force.marks_last_hop else 'off on the last hop'}"
