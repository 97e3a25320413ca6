"""What an open console costs, whether its memory stays flat, and how large reports are.

Usage: python benchmarks/console.py cost [ENGINE [LINK_RATE [PAIRS]]]
       python benchmarks/console.py memory [MINUTES]
       python benchmarks/console.py reports [SCENARIO...]

The first two need `chromium` on PATH. It runs on this machine, so its cost is in the figures.
"""

import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil
from playwright.sync_api import Page, sync_playwright

from mrc_fabric import Fabric
from mrc_fabric.units import format_rate
from mrc_host import connect
from mrc_lab import Lab, load_scenario, run_scenario
from mrc_lab.engines.compose.project import DEFAULT_FABRIC as SMALL_FABRIC
from mrc_lab.ops.demo import DEFAULT_FABRIC
from mrc_lab.report import render_report
from mrc_lab.waiting import wait_for

TRANSFER_SECONDS = 5
FASTEST_REAL_RATE = 1e9
MIB = 2**20
CHROMIUM = [
    "--headless",
    "--window-size=1440,1100",
    "--remote-debugging-port=0",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Console(NamedTuple):
    server: psutil.Process
    about: dict[str, Any]  # What `mrc console --json` printed.
    profile: Path  # The browser's.

    def act(self, action: str, /, **values: object) -> None:
        with closing(HTTPConnection("127.0.0.1", self.about["port"])) as connection:
            token = {"Authorization": f"Bearer {self.about['token']}"}
            connection.request("POST", f"/actions/{action}", json.dumps(values), token)
            if (reply := connection.getresponse()).status != 200:
                sys.exit(reply.read().decode())

    @contextmanager
    def page(self) -> Iterator[Page]:
        """Attached only for a moment: the browser keeps every reply for a debugger that listens."""
        port_file = self.profile / "DevToolsActivePort"
        wait_for(lambda: port_file.exists() and port_file.read_text(), 60)
        with sync_playwright() as playwright:
            port = port_file.read_text().split()[0]
            [page] = (
                playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}").contexts[0].pages
            )
            yield page


@contextmanager
def open_console(lab: Lab) -> Iterator[Console]:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    command = [sys.executable, "-m", "mrc_lab", "console", "--json", "--port", "0"]
    with ExitStack() as stack:
        profile = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        server = stack.enter_context(psutil.Popen([*command, "--name", lab.name], stdout=PIPE))
        stack.callback(server.kill)
        about = json.loads(server.stdout.readline())
        options = [f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        browser = psutil.Popen([chromium, *CHROMIUM, *options, about["url"]], stderr=DEVNULL)
        stack.enter_context(browser)
        stack.callback(browser.terminate)
        console = Console(server, about, Path(profile))
        with console.page() as page:
            page.locator(".planes").wait_for(timeout=60_000)
        yield console


def browser_processes() -> list[psutil.Process]:
    return [p for p in psutil.Process().children(recursive=True) if "chrom" in p.name()]


def cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def cost(engine: str = "auto", link_rate: str = "10Mb/s", pairs: str = "12") -> None:
    """Without the console, its process is stopped: the lab is not read, and the page is still."""
    fabric = Fabric.from_values(DEFAULT_FABRIC.to_json() | {"link_rate": link_rate})
    size = round(TRANSFER_SECONDS * fabric.planes * fabric.link_rate / 8)
    goodputs: dict[bool, list[float]] = {False: [], True: []}
    used = {"console": 0.0, "browser": 0.0}
    with (
        Lab.start(fabric, engine=engine) as lab,
        lab.device("h0") as sender,
        lab.device("h4") as receiver,
        open_console(lab) as (server, _, _),
    ):
        qp, _ = connect(sender, receiver)
        source, target = sender.register(size), receiver.register(size)

        def transfer() -> float:
            qp.write(source, target.remote)
            return 8 * size / sender.wait().check().seconds

        transfer()
        psutil.cpu_percent()
        processes = {"console": [server], "browser": browser_processes()}
        for pair in range(int(pairs)):
            for is_open in (False, True) if pair % 2 else (True, False):
                server.resume() if is_open else server.suspend()
                before = {name: cpu_seconds(group) for name, group in processes.items()}
                goodputs[is_open].append(transfer())
                for name, group in processes.items() if is_open else ():
                    used[name] += cpu_seconds(group) - before[name]

    ratios = [seen / unseen for seen, unseen in zip(goodputs[True], goodputs[False], strict=True)]
    low, median, high = statistics.quantiles(ratios)
    seconds = sum(8 * size / goodput for goodput in goodputs[True])
    print(f"{lab.engine}, 4 planes of {format_rate(fabric.link_rate)}, {pairs} pairs")
    for is_open, label in ((False, "without"), (True, "with")):
        print(f"{label:<9}{format_rate(statistics.median(goodputs[is_open]))} (median)")
    print(f"ratio    {median:.3f}; quartiles {low:.3f} to {high:.3f}", end="; ")
    print(f"range {min(ratios):.3f} to {max(ratios):.3f}")
    print(
        "CPU     ", ", ".join(f"{name} {n / seconds:.1%}" for name, n in used.items()), "of a core"
    )
    print(f"machine  {psutil.cpu_percent():.0f}% busy, on {os.cpu_count()} cores")


def memory(minutes: str = "10") -> None:
    """With an incast and a cut every ten seconds."""
    with Lab.start(SMALL_FABRIC) as lab, open_console(lab) as console:
        server = console.server
        print("minute  console MiB  threads  files  renderers MiB  script heap MiB  DOM nodes")
        for minute in range(1, int(minutes) + 1):
            for _ in range(6):
                console.act("incast", to="h2", size="9MiB")
                console.act("fault", link="p0-t0-0--p0-t1-0", action="down", **{"for": "2s"})
                time.sleep(10)
            with console.page() as page:
                devtools = page.context.new_cdp_session(page)
                devtools.send("HeapProfiler.collectGarbage")
                heap = devtools.send("Runtime.getHeapUsage")["usedSize"]
                nodes = devtools.send("Memory.getDOMCounters")["nodes"]
            renderers = (p for p in browser_processes() if "=renderer" in " ".join(p.cmdline()))
            print(
                f"{minute:6}  {server.memory_info().rss / MIB:11.1f}  {server.num_threads():7}  "
                f"{server.num_fds():5}  {sum(p.memory_info().rss for p in renderers) / MIB:13.1f}  "
                f"{heap / MIB:15.2f}  {nodes:9}",
                flush=True,
            )


def reports(*files: str) -> None:
    """Each on a real-time engine if its links are slow enough for one, and otherwise on `sim`."""
    examples = Path(__file__).parents[1] / "examples/scenarios"
    for file in map(Path, files) if files else sorted(examples.glob("*.yaml")):
        scenario = load_scenario(file)
        engine = "auto" if scenario.fabric.link_rate < FASTEST_REAL_RATE else "sim"
        result = run_scenario(scenario, engine=engine, timeline=True)
        size = len(render_report(scenario, result).encode())
        print(f"{size / 1000:6.0f} kB  {result.engine:<9}{file}", flush=True)


if __name__ == "__main__":
    parts: dict[str, Callable[..., None]] = {"cost": cost, "memory": memory, "reports": reports}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
