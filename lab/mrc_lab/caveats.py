"""What a reader must know before setting one run beside another."""

from mrc_fabric import Fabric
from mrc_fabric.queueing import Trimming
from mrc_fabric.units import format_size
from mrc_lab.scenario import Scenario


def caveats(scenario: Scenario, seconds: float) -> list[str]:
    fabric, found = scenario.fabric, []
    if fabric.transport == "roce":
        settings = fabric.roce_settings
        buffer = format_size(settings.buffer_at(fabric.link_rate))
        found.append(
            f"PFC is not modelled: RoCE has DCQCN ({settings.dcqcn}), and loses packets when a "
            f"port's {buffer} of buffer is full"
        )
        counts = [one.qps for one in scenario.traffic] + [one.qps for one in scenario.workloads]
        if (fewest := min(count or scenario.qps for count in counts)) < fabric.planes:
            found.append(
                f"a RoCE QP keeps to one plane, so with qps: {fewest} a flow uses "
                f"{fewest} of the {fabric.planes}"
            )
    faults = scenario.all_faults
    if fabric.uses_ecmp and faults:
        found.append("over ECMP hosts do not know their T1, so failover there is not timed")
    if late := sum(fault.at > seconds for fault in faults):
        found.append(f"{late} of the {len(faults)} faults were due only after the run had ended")
    return found + _without_effect(fabric)


def _without_effect(fabric: Fabric) -> list[str]:
    """Accepted all the same, so that one file can be swept over transports."""
    is_roce = fabric.transport == "roce"
    idle = {
        "roce has no effect on another transport": fabric.roce and not is_roce,
        "convergence has no effect over SRv6": fabric.convergence and not fabric.uses_ecmp,
        "trimming has no effect on RoCE": is_roce and fabric.trimming != Trimming(),
    }
    return [note for note, applies in idle.items() if applies]
