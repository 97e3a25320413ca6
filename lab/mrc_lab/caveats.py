"""What a reader must know before setting one run beside another."""

from mrc_fabric.units import format_size
from mrc_lab.scenario import Scenario


def caveats(scenario: Scenario) -> list[str]:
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
    if fabric.uses_ecmp and scenario.all_faults:
        found.append("over ECMP hosts do not know their T1, so failover there is not timed")
    return found
