"""Between the planner's networks and the lab's fabrics."""

from mrc_fabric.errors import InputError
from mrc_fabric.fabric import Fabric
from mrc_fabric.plan.design import PortGroup, TierPorts
from mrc_fabric.plan.network import Network


def settings_of(fabric: Fabric) -> dict[str, object]:
    """The keys of the design whose network is this fabric."""
    t0 = TierPorts(
        down=PortGroup(fabric.hosts_per_t0, fabric.link_rate),
        up=PortGroup(fabric.t1_per_plane, fabric.uplink_rate),
    )
    t1 = TierPorts(down=PortGroup(fabric.t0_per_plane, fabric.uplink_rate))
    return {"planes": fabric.planes, "ports": (t0, t1)}


def fabric_of(network: Network) -> Fabric:
    """Raises InputError if no fabric file could describe the network."""
    design, t0, top = network.design, network.tiers[0], network.tiers[-1]
    needs = {
        "two tiers": len(network.tiers) == 2,
        "a port of each NIC on every plane": design.ports_per_nic == design.planes,
        "as many hosts on every T0": network.endpoints % t0.down == 0,
        "one link from each T0 to each T1": top.parallel == 1,
    }
    counts = {"t0_per_plane": t0.switches, "t1_per_plane": top.switches, "hosts_per_t0": t0.down}
    try:
        if lacking := [need for need, met in needs.items() if not met]:
            raise InputError(f"a fabric has {lacking[0]}")
        rates: dict[str, object] = {"link_rate": f"{design.port_rate:.15g}b/s"}
        if t0.up_rate != design.port_rate:
            rates["oversubscription"] = t0.down * design.port_rate / (t0.up * t0.up_rate)
        return Fabric.from_values({"planes": design.planes, **counts, **rates})
    except InputError as error:
        raise InputError(
            f"tables, cabling and walks need a fabric, and this design is not one: {error}"
        ) from None
