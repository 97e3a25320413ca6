"""What the page can do to a lab. Each takes a mapping from the page, and says what it did."""

from collections.abc import Callable, Mapping

from pydantic import Field

from mrc_fabric import Fabric, InputError, topology
from mrc_fabric.schema import Name, Section, Size
from mrc_fabric.units import format_size
from mrc_lab import tuning
from mrc_lab.console.watch import Watch, describe_trimming
from mrc_lab.faults import Fault

Values = Mapping[str, object]


class _Incast(Section):
    to: Name
    size: Size


class _Transfer(_Incast):
    sender: Name = Field(alias="from")


class _Clear(Section):
    number: int | None = None


class _Trim(Section):
    threshold: Name | None = None
    enabled: bool | None = None


def _transfer(watch: Watch, values: Values) -> str:
    asked, fabric = _Transfer.from_values(values), watch.fabric()
    sender, receiver = _host(fabric, asked.sender), _host(fabric, asked.to)
    watch.transfers.start([sender], receiver, asked.size)
    return f"sending {format_size(asked.size)} from {sender} to {receiver}"


def _incast(watch: Watch, values: Values) -> str:
    """Every other host sends an equal part."""
    asked, fabric = _Incast.from_values(values), watch.fabric()
    receiver = _host(fabric, asked.to)
    hosts = map(topology.host_name, range(fabric.host_count))
    if not (senders := [host for host in hosts if host != receiver]):
        raise InputError("an incast needs a second host")
    each = watch.transfers.start(senders, receiver, asked.size // len(senders)).each
    return f"sending {format_size(each)} from each other host to {receiver}"


def _stop(watch: Watch, values: Values) -> str:
    return "stopping the traffic" if watch.transfers.stop() else "nothing was being sent"


def _fault(watch: Watch, values: Values) -> str:
    watch.add_fault(fault := Fault.from_values(values))
    return str(fault)


def _clear(watch: Watch, values: Values) -> str:
    number = _Clear.from_values(values).number
    cleared = watch.lab.clear_faults([] if number is None else [number])
    return f"cleared fault {', '.join(map(str, cleared))}" if cleared else "no faults"


def _trim(watch: Watch, values: Values) -> str:
    if not (changes := _Trim.from_values(values).to_json()):
        raise InputError("threshold: expected a size, such as 16KiB, or auto")
    tuned = tuning.tune(watch.lab, tuning.changed(watch.fabric(), changes, None, {}))
    missed = "".join(f"; not applied yet: {problem}" for problem in tuned.problems.values())
    return f"{describe_trimming(tuned.fabric)}: {tuned.writes} table writes{missed}"


def _host(fabric: Fabric, name: str) -> str:
    return topology.host_name(topology.find_host(fabric, name))


ACTIONS: dict[str, Callable[[Watch, Values], str]] = {
    "transfer": _transfer,
    "incast": _incast,
    "stop": _stop,
    "fault": _fault,
    "clear": _clear,
    "trim": _trim,
}
