"""A plan, laid out for reading."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from mrc_fabric.plan.network import Network
from mrc_fabric.plan.plan import Plan
from mrc_fabric.units import format_rate
from mrc_lab.cli.output import print_table, printable
from mrc_lab.cli.plan_exports import Walked

_PROBLEMS_SHOWN = 10

_ROWS: dict[str, Callable[[Network], str | float | None]] = {
    "switch ports": lambda n: n.radix and f"{n.radix} x {format_rate(n.design.port_rate)}",
    "NIC ports": lambda n: f"{n.design.ports_per_nic} x {format_rate(n.design.port_rate)}",
    "oversubscription": lambda n: f"{n.oversubscription:.4g}:1",
    "endpoints": lambda n: n.endpoints,
    "switches": lambda n: n.switches,
    "links, switch to switch": lambda n: n.links,
    "links to hosts": lambda n: n.host_links,
    "optics, as 800G": lambda n: n.optics,
    "switches on the longest path": lambda n: n.hops,
    "paths, farthest endpoints": lambda n: n.paths,
    "price": lambda n: n.price,
    "price per endpoint": lambda n: n.price and n.price / n.endpoints,
}


def print_plan(plan: Plan, walked: Walked | None) -> None:
    networks = [plan.network, *filter(None, [plan.alternative])]
    _print_figures(networks)
    if plan.alternative:
        shares = ", ".join(f"{_ratio(share)} of the {name}" for name, share in plan.ratios.items())
        print(f"\nPer endpoint, against {_shape(plan.alternative)}: {shares}.")
    print()
    _print_tiers(plan)
    print()
    _print_failures(networks)
    if plan.notes or walked:
        print()
    for note in plan.notes:
        print(f"note: {note}")
    if walked:
        for problem in walked.problems[:_PROBLEMS_SHOWN]:
            print(problem)
        print(
            f"{'FAILED' if walked.problems else 'ok'}: {walked.arrived:,} of {walked.paths:,} "
            f"frames reached the right host, through {walked.switches:,} switches"
        )


def _print_figures(networks: Sequence[Network]) -> None:
    rows = {name: [figure(network) for network in networks] for name, figure in _ROWS.items()}
    print_table(
        ("", *map(_shape, networks)),
        ((name, *map(_cell, row)) for name, row in rows.items() if set(row) != {None}),
    )


def _print_tiers(plan: Plan) -> None:
    tiers, planes = plan.network.tiers, plan.network.design.planes
    rows: dict[str, Sequence[str | float | None]] = {
        "switches": [planes * tier.switches for tier in tiers],
        "ports down": [f"{tier.down} x {format_rate(tier.ports.down.rate)}" for tier in tiers],
        "ports up": [f"{t.up} x {format_rate(t.up_rate)}" if t.up else None for t in tiers],
    }
    if any(tier.ports.spare for tier in tiers):
        rows["spare ports"] = [tier.ports.spare for tier in tiers]
    if any(tier.parallel > 1 for tier in tiers):
        rows["links to each switch below"] = [None, *(tier.parallel for tier in tiers[1:])]
    for table in dict.fromkeys(table for sizes in plan.tables for table in sizes):
        rows[f"entries in {printable(table)}"] = [sizes.get(table, 0) for sizes in plan.tables]
    print_table(
        ("", *(f"T{number}" for number in range(len(tiers)))),
        ((name, *map(_cell, row)) for name, row in rows.items()),
    )


def _print_failures(networks: Sequence[Network]) -> None:
    columns = [{failure.part: failure for failure in network.failures} for network in networks]
    rows = []
    for part in max(columns, key=len):
        row = [part]
        for failure in (column.get(part) for column in columns):
            if failure is None:
                row.append("-")
                continue
            in_plane = f" ({_percent(failure.share_of_plane)} of a plane)"
            row.append(
                f"{_percent(failure.share)}{in_plane * (failure.share < failure.share_of_plane)} "
                f"for {failure.endpoints:,} NIC{'s' * (failure.endpoints > 1)}"
            )
        rows.append(row)
    print_table(("capacity lost with one", *map(_shape, networks)), rows)


def _shape(network: Network) -> str:
    planes, tiers = network.design.planes, len(network.tiers)
    return f"{planes} plane{'s' * (planes > 1)} of {tiers} tier{'s' * (tiers > 1)}"


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _ratio(share: float) -> str:
    fraction = Fraction(share).limit_denominator(10)
    exact = fraction.denominator > 1 and abs(fraction - share) < 1e-9
    return str(fraction) if exact else f"{share:.0%}"
