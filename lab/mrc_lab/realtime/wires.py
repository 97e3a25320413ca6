"""The owner of a lab's links: it makes them, breaks them, and has them recorded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mrc_fabric import InputError, Switch, topology
from mrc_fabric.topology import Link
from mrc_lab.convergence import Convergence
from mrc_lab.faults import Fault, FaultBoard
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.realtime.naming import interface_name
from mrc_lab.realtime.recorder import Recorder
from mrc_lab.realtime.rerouting import Announcer
from mrc_lab.realtime.service import Service
from mrc_lab.realtime.veth import Veths

_HEADROOM = 128  # For an SRH, a timestamp and an immediate.


class Wires:
    def __init__(
        self, folder: LabFolder, service: Service, set_power: Callable[[Switch, bool], None]
    ) -> None:
        self._set_power = set_power
        self._fabric = fabric = folder.spec.fabric
        self._service = service
        self._veths = Veths()
        plant = Convergence(fabric, self, service.call_after, Announcer(folder).announce)
        self._board = FaultBoard(fabric, plant, service.call_after)
        self._recorders: dict[str, Recorder] = {}
        # No larger than needed: BMv2's receive ring holds fewer frames as the MTU grows.
        mtu = fabric.data_frame + _HEADROOM
        for link in topology.links(fabric):
            self._veths.add(interface_name(link.lower), interface_name(link.upper), mtu)

    @property
    def operations(self) -> dict[str, Callable[..., Any]]:
        return {
            "add_faults": self._add_faults,
            "clear_faults": self._clear_faults,
            "faults": self._faults,
            "start_capture": self._start_capture,
            "stop_capture": self._stop_capture,
        }

    def set_link(self, link: Link, loss: float, carrier: bool) -> None:
        for end in (link.lower, link.upper):
            self._veths.set_loss(interface_name(end), loss)
        if link.has_host:
            self._veths.set_up(interface_name(link.lower), carrier)

    def set_power(self, switch: Switch, on: bool) -> None:
        self._set_power(switch, on)

    def _add_faults(self, faults: list[dict[str, Any]]) -> list[int]:
        parsed = [Fault.model_validate(fault) for fault in faults]
        for fault in parsed:
            names = {switch.name for switch in fault.switches(self._fabric)}
            if fault.action == "reboot" and (external := names & set(self._fabric.external)):
                raise InputError(f"{min(external)} is external, so the lab cannot reboot it")
        return [self._board.add(fault) for fault in parsed]

    def _clear_faults(self, numbers: list[int]) -> list[int]:
        present = self._board.faults
        if unknown := set(numbers) - set(present):
            raise InputError(f"no fault {min(unknown)}; `mrc fault list` shows those in force")
        for number in numbers or present:
            self._board.clear(number)
        return numbers or list(present)

    def _faults(self) -> dict[int, dict[str, Any]]:
        return {number: fault.to_json() for number, fault in self._board.faults.items()}

    def _start_capture(self, directory: str, purpose: str = "") -> None:
        """Replaces the capture that has the same purpose, and leaves any other running."""
        self._stop_capture(purpose)
        self._recorders[purpose] = Recorder(self._fabric, self._service, Path(directory))

    def _stop_capture(self, purpose: str = "") -> int:
        recorder = self._recorders.pop(purpose, None)
        return recorder.stop() if recorder else 0
