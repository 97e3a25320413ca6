"""`mrc status`."""

import typer

from mrc_lab.cli.lifecycle import attach
from mrc_lab.cli.options import AsJson, LabName

commands = typer.Typer()


@commands.command()
def status(name: LabName = "default", as_json: AsJson = False) -> None:
    """Show whether a lab is well, and the values in force."""
    lab = attach(name)
    from mrc_fabric import Timing, topology
    from mrc_lab.cli import output, status_view
    from mrc_lab.realtime.naming import switch_options

    fabric, problems = lab.fabric, lab.problems()
    timing = Timing.of(fabric, real_time=True)
    faults = {} if "wires" in problems else lab.faults()
    switches = {s.name: switch_options(fabric, s) for s in topology.switches(fabric)}
    if as_json:
        depths = {key: getattr(timing, key) for key in ("trim_depth", "retransmit_trim_depth")}
        output.print_json(
            {
                "name": name,
                "engine": lab.engine,
                "ok": not problems,
                "problems": problems,
                "fabric": fabric.to_json(),
                "timing": vars(timing) | depths,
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
        first, *_, last = switches.values()
        lines = [
            ("lab", f"{name}, on {lab.engine}: {'NOT WELL' if problems else 'healthy'}"),
            *status_view.settings(fabric, timing).items(),
            ("P4Runtime", f"{first.grpc_address} to :{last.grpc_port}, inside `mrc exec`"),
            *((f"fault {number}", str(fault)) for number, fault in faults.items()),
            *(("problem", problem) for problem in problems.values()),
        ]
        print("\n".join(f"{label:<11}{text}" for label, text in lines))
    raise typer.Exit(1 if problems else 0)
