"""What a lab and a simulation can both do."""

from collections.abc import Callable
from pathlib import Path

from mrc_fabric.plugins import blaming_plugins
from mrc_fabric.schema import require
from mrc_lab.engines.running import RunningFabric
from mrc_lab.ops.deny import add_entry, clear_entries, read_denylist
from mrc_lab.ops.health import probe_links, read_paths
from mrc_lab.ops.trim import change_trimming
from mrc_lab.scenario.model import Scenario
from mrc_lab.scenario.results import Result
from mrc_lab.workloads.experiment import RunOptions
from mrc_lab.workloads.payloads import Filler


class Testbed(RunningFabric):
    health = probe_links
    paths = read_paths
    trim = change_trimming
    deny = add_entry
    allow = clear_entries
    denylist = read_denylist

    def run(
        self,
        scenario: Scenario,
        *,
        pcap: Path | str | None = None,
        on_progress: Callable[[int], None] = lambda delivered: None,
        timeline: bool = False,
        fill: Filler | None = None,
    ) -> Result:
        """Runs a scenario of this fabric to its end, as `run_scenario` does. Times count from now.

        `fill(number, memory)` puts in each flow's bytes, which otherwise come from the seed.
        """
        require(Scenario, scenario)
        options = RunOptions(fill, on_progress, Path(pcap) if pcap else None, timeline)
        with blaming_plugins():
            return self._run(scenario, options)
