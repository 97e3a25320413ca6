"""The lab's controller process: keeps every switch filled, and reads counters on request."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

from mrc_bmv2.queue_setup import set_queues
from mrc_controller import Schema, SwitchAddress, build_entries, read_counters
from mrc_controller.keeper import Keeper
from mrc_controller.tables import queue_rates
from mrc_fabric import MrcError, Timing, topology
from mrc_lab.realtime.folder import LabFolder
from mrc_lab.realtime.naming import switch_options
from mrc_lab.realtime.service import Service


class Controller:
    def __init__(self, folder: LabFolder) -> None:
        self._folder = folder
        fabric, pipeline = folder.spec.fabric, folder.pipeline
        timing = Timing.of(fabric, real_time=True)
        schema, device_config = Schema(pipeline.p4info), pipeline.device_config
        self._keepers: dict[str, Keeper] = {}
        self._ports: dict[str, list[int]] = {}
        for switch in topology.switches(fabric):
            options = switch_options(fabric, switch)
            ports = self._ports[switch.name] = list(options.interfaces)
            self._keepers[switch.name] = Keeper(
                SwitchAddress(switch.name, options.grpc_address, options.device_id),
                schema,
                device_config,
                build_entries(fabric, timing, switch),
                partial(set_queues, switch.name, options.thrift_port, ports, queue_rates(fabric)),
            )
        self._pool = ThreadPoolExecutor(len(self._keepers))

    def run(self) -> NoReturn:
        for keeper in self._keepers.values():
            keeper.start()
        operations: dict[str, Callable[..., Any]] = {
            "status": self._status,
            "apply": self._apply,
            "counters": self._counters,
        }
        Service().serve(self._folder.socket("controller"), operations)

    def _status(self) -> dict[str, Any]:
        return {
            name: {"problem": keeper.problem, "refused": keeper.refused, "writes": keeper.writes}
            for name, keeper in self._keepers.items()
        }

    def _apply(self) -> dict[str, Any]:
        def apply(keeper: Keeper) -> int:
            with keeper.connect() as client:
                return keeper.apply(client).writes

        return self._on_each(list(self._keepers), apply)

    def _counters(self, switches: list[str]) -> dict[str, Any]:
        def read(keeper: Keeper) -> object:
            with keeper.connect() as client:
                return read_counters(client.read_counters, self._ports[keeper.address.name])

        return self._on_each(switches, read)

    def _on_each(self, switches: list[str], work: Callable[[Keeper], object]) -> dict[str, Any]:
        """Results and problems by switch. One that is down does not hide the others."""
        attempts = {name: self._pool.submit(work, self._keepers[name]) for name in switches}
        outcome: dict[str, Any] = {"results": {}, "problems": {}}
        for name, attempt in attempts.items():
            try:
                outcome["results"][name] = attempt.result()
            except MrcError as error:
                outcome["problems"][name] = str(error)
        return outcome
