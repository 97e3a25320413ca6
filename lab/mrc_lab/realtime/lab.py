"""A running lab, as seen from outside it."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from mrc_fabric import Fabric, InputError, MrcError, topology
from mrc_host import Device
from mrc_host.channel import Channel, Unreachable
from mrc_lab.engines import choose_engine
from mrc_lab.faults import Fault
from mrc_lab.program import open_pipeline
from mrc_lab.realtime.folder import LabFolder, LabSpec
from mrc_lab.realtime.lifetime import Lifeline, stop_lab
from mrc_lab.realtime.load import Load, measure_load
from mrc_lab.realtime.processes import allow_many_files
from mrc_lab.waiting import wait_for

if TYPE_CHECKING:  # That package loads gRPC, which no command needs outside the lab.
    from mrc_controller.counters import SwitchCounters

DEFAULT_NAME = "default"

_START_TIMEOUT = 120


class Counters(NamedTuple):
    switches: dict[str, "SwitchCounters"]
    problems: dict[str, str]  # Of the switches that could not be read.


class Lab:
    """Leaving a `with` block ends a lab that `start` made, and leaves one from `attach` running."""

    def __init__(self, folder: LabFolder, lifeline: Lifeline | None = None) -> None:
        spec = folder.spec
        self.name = folder.path.name
        self.fabric = spec.fabric
        self.engine = spec.engine
        self._folder = folder
        self._lifeline = lifeline

    @classmethod
    def start(
        cls,
        fabric: Fabric,
        *,
        engine: str = "auto",
        p4: Path | None = None,
        name: str | None = None,
    ) -> "Lab":
        """Returns once every switch is filled. The lab ends with this process, unless detached."""
        engine = choose_engine(engine, fabric, real_time=True).engine
        folder = LabFolder.unnamed() if name is None else LabFolder.named(name)
        with open_pipeline(p4, engine, fabric) as pipeline:
            lifeline = Lifeline(folder, LabSpec(fabric=fabric, engine=engine), pipeline)
        try:
            lab = cls(folder, lifeline)
            lab._wait_until_ready(lifeline)
        except BaseException:
            lifeline.end()
            raise
        return lab

    @classmethod
    def attach(cls, name: str = DEFAULT_NAME) -> "Lab":
        folder = LabFolder.named(name)
        if not folder.is_running():
            option = "" if name == DEFAULT_NAME else f" --name {name}"
            crash = f" (one ended, and left its logs in {folder.path})"
            raise InputError(
                f"no lab named {name} is up{crash if folder.pid_file.exists() else ''}; "
                f"start it with `mrc up{option}`"
            )
        return cls(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._lifeline:
            self.stop()

    def detach(self) -> None:
        """Lets the lab outlive this process."""
        if self._lifeline:
            self._lifeline.let_go()
            self._lifeline = None

    def stop(self) -> None:
        if self._lifeline:
            self._lifeline.end()
            self._lifeline = None
        else:
            stop_lab(self._folder)

    def device(self, host: str) -> Device:
        allow_many_files()
        return Device(
            self._folder.socket(topology.host_name(topology.find_host(self.fabric, host)))
        )

    def counters(self, switches: Iterable[str] | None = None) -> Counters:
        if switches is None:
            switches = (switch.name for switch in topology.switches(self.fabric))
        names = [topology.find_switch(self.fabric, name).name for name in switches]
        outcome = self.request("controller", "counters", switches=names)
        return Counters(outcome["results"], outcome["problems"])

    def apply(self) -> dict[str, int]:
        """Brings every switch back to the desired state, and returns the writes that each took."""
        outcome = self.request("controller", "apply")
        if outcome["problems"]:
            raise MrcError("\n".join(outcome["problems"].values()))
        return dict(outcome["results"])

    def table_writes(self) -> dict[str, int]:
        """The entries that the controller has written to each switch since it started."""
        return {
            name: state["writes"] for name, state in self.request("controller", "status").items()
        }

    def problems(self) -> dict[str, str]:
        """Each process or switch that is not working, with the reason."""
        found = {}
        for process in (
            "wires",
            "controller",
            *map(topology.host_name, range(self.fabric.host_count)),
        ):
            try:
                reply = self.request(
                    process, "faults" if process == "wires" else "status", timeout=5
                )
            except Unreachable as error:
                found[process] = str(error)
                continue
            if process == "controller":
                found |= {
                    name: state["problem"] for name, state in reply.items() if state["problem"]
                }
        if found and "wires" not in found:
            for process, ending in self._endings().items():
                known = found.get(process, process)
                found[process] = f"{known}; it {ending}; {_cure(process)}"
        return found

    def load(self) -> Load:
        """What limits the traffic now. Takes half a second. Not public."""
        return measure_load(self._folder)

    def add_faults(self, faults: Iterable[Fault]) -> list[int]:
        """Each fault's `at` counts from now. Returns their numbers."""
        return list(self.request("wires", "add_faults", faults=[f.to_json() for f in faults]))

    def clear_faults(self, numbers: Iterable[int] = ()) -> list[int]:
        """These faults, or all of them."""
        return list(self.request("wires", "clear_faults", numbers=list(numbers)))

    def faults(self) -> dict[int, Fault]:
        return {int(n): Fault.model_validate(f) for n, f in self.request("wires", "faults").items()}

    def start_capture(self, directory: Path) -> None:
        self.request("wires", "start_capture", directory=str(directory.absolute()))

    def stop_capture(self) -> int:
        """Returns how many frames the capture was too slow to keep."""
        return int(self.request("wires", "stop_capture"))

    def request(self, process: str, operation: str, timeout: float = 60, **arguments: Any) -> Any:
        """Asks `wires`, `controller` or a host's agent. For the lab's own commands; not public."""
        names = {"wires": "the owner of the links", "controller": "the controller"}
        name = names.get(process, f"the agent of {process}")
        with closing(Channel.connect(self._folder.socket(process), name)) as channel:
            return channel.call(operation, timeout=timeout, **arguments)

    def _wait_until_ready(self, lifeline: Lifeline) -> None:
        def is_ready() -> bool:
            if failure := lifeline.ending or self._start_failure():
                raise MrcError(f"the lab did not start: {failure}")
            return not self.problems()

        if not wait_for(is_ready, _START_TIMEOUT):
            reason = next(iter(self.problems().values()), "it was too slow")
            raise MrcError(f"the lab did not start in {_START_TIMEOUT} s: {reason}")

    def _start_failure(self) -> str | None:
        """What waiting will not cure."""
        for process, ending in self._endings().items():
            return f"{process} {ending}"
        with suppress(Unreachable):
            for state in self.request("controller", "status", timeout=5).values():
                if state["refused"]:
                    return str(state["problem"])
        return None

    def _endings(self) -> dict[str, str]:
        """How each process ended that should be running. Under Compose, Docker knows instead."""
        with suppress(MrcError):
            return {
                process: f"was killed by {signal}"
                if signal
                else f"ended: {self._folder.last_words(process)}"
                for process, signal in self.request("wires", "endings", timeout=5).items()
            }
        return {}


def _cure(process: str) -> str:
    if process.startswith("p"):
        return f"`mrc fault add reboot --switch {process}` starts it again"
    return "`mrc down` and `mrc up` start the lab afresh"
