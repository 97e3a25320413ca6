"""Checks of a fabric file that need its topology."""

from ipaddress import IPv6Network

from mrc_fabric import addresses, selection, topology
from mrc_fabric.errors import InputError, excerpt, quoted
from mrc_fabric.fabric import Fabric
from mrc_fabric.queueing import PortRule
from mrc_fabric.schema import KeyProblem


def check_names(fabric: Fabric) -> None:
    """A name or glob that selects nothing is a mistake, and would otherwise pass in silence."""
    switches = topology.switches(fabric)
    known = f"this fabric has {switches[0].name} to {switches[-1].name}"
    for number, rule in enumerate(fabric.trimming.ports):
        if not _selects_a_port(fabric, rule):
            raise KeyProblem(f"this selects no port; {known}", "trimming", "ports", number)
    for number, opt_out in enumerate(fabric.trimming.opt_out):
        for key, name in (("from", opt_out.source), ("to", opt_out.to)):
            try:
                network_of(fabric, "::/0" if name is None else name)
            except (InputError, ValueError) as error:
                problem = f"expected a host or an IPv6 prefix: {excerpt(str(error), 120)}"
                raise KeyProblem(problem, "trimming", "opt_out", number, key) from None
    for number, entry in enumerate(fabric.entries):
        if not selection.nodes(fabric, entry.switch, hosts=False).switches:
            raise KeyProblem(
                f"no switch matches {quoted(entry.switch)}; {known}", "entries", number, "switch"
            )
    for name in fabric.external:
        _check_external(fabric, name)
    cabled = [
        interface for switch in fabric.external.values() for interface in switch.ports.values()
    ]
    if len(set(cabled)) < len(cabled):
        raise KeyProblem("an interface can serve only one port", "external")


def network_of(fabric: Fabric, name: str) -> IPv6Network:
    if ":" in name:
        return IPv6Network(name)
    return IPv6Network(addresses.host_address(topology.find_host(fabric, name)))


def _selects_a_port(fabric: Fabric, rule: PortRule) -> bool:
    switches = selection.nodes(fabric, rule.switch, hosts=False).switches
    ports = map(selection.nodes(fabric, rule.to).ports_from, switches)
    return any(numbers if rule.port is None else rule.port in numbers for numbers in ports)


def _check_external(fabric: Fabric, name: str) -> None:
    try:
        switch = topology.find_switch(fabric, name)
    except InputError as error:
        raise KeyProblem(str(error), "external", name) from None
    # Two external switches are cabled to each other, with nothing of the lab between.
    needed = {
        p.number: p.neighbor.node
        for p in topology.ports(fabric, switch)
        if p.neighbor.node not in fabric.external
    }
    if set(fabric.external[name].ports) != set(needed):
        wanted = ", ".join(f"{port} (to {neighbor})" for port, neighbor in needed.items())
        raise KeyProblem(
            f"expected an interface for each of these ports: {wanted}", "external", name, "ports"
        )
