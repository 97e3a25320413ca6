"""Changes to trimming and ECN on a running lab."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from mrc_fabric import Fabric, InputError, topology
from mrc_host.agent.channel import Unreachable

if TYPE_CHECKING:
    from mrc_lab.engines.realtime.lab import Lab

DERIVED = "auto"  # This value restores the setting that the fabric derives.

_PER_PORT = ("enabled", "dscp", "classes")


class TrimResult(NamedTuple):
    fabric: Fabric
    writes: int
    problems: dict[str, str]  # Switches that were not reached. They take the change on returning.


def with_trimming(
    fabric: Fabric, trimming: dict[str, Any], ecn: dict[str, Any] | None, scope: dict[str, Any]
) -> Fabric:
    """The fabric with these keys changed: on the ports that `scope` selects, if it is not empty."""
    values = fabric.trimming.to_json()
    if scope:
        if ecn is not None or not trimming or set(trimming) - set(_PER_PORT):
            raise InputError(
                "--switch, --to and --port go with --on, --off, --dscp and --class only"
            )
        trimming = {"ports": _with_rule(values["ports"], scope, trimming)}
    merged = values | trimming
    values = {key: value for key, value in merged.items() if value != DERIVED}
    return fabric.replace(trimming=values, ecn=fabric.ecn if ecn is None else ecn)


def tune(lab: "Lab", fabric: Fabric) -> TrimResult:
    if new_marks := fabric.trim_marks - lab.fabric.trim_marks:
        for host in range(fabric.host_count):
            with suppress(Unreachable):  # An absent agent reads the fabric when it starts.
                lab.request(topology.host_name(host), "add_trim_marks", marks=sorted(new_marks))
    outcome = lab.request(
        "controller", "tune", trimming=fabric.trimming.to_json(), ecn=fabric.ecn.to_json()
    )
    lab.fabric = fabric
    return TrimResult(fabric, sum(outcome["results"].values()), outcome["problems"])


def _with_rule(
    rules: list[dict[str, Any]], scope: dict[str, Any], settings: dict[str, Any]
) -> list[dict[str, Any]]:
    """The newest rule goes last, where it wins. It absorbs an older one for the same ports."""
    selection = {"switch": "*", "to": "*", "port": None} | scope
    same = [
        rule for rule in rules if all(rule.get(key) == value for key, value in selection.items())
    ]
    rule = (same[0] if same else scope) | settings
    rule = {key: value for key, value in rule.items() if value != DERIVED}
    return [other for other in rules if other not in same] + (
        [rule] if set(rule) & set(_PER_PORT) else []
    )
