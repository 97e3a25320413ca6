"""What a running lab tells other programs: JSON, exit statuses, metrics and the console."""

import http.client
import json
import subprocess
import sys
from contextlib import closing, contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.conftest import require_engine
from tests.release.facts import FILES, check, json_keys

NAME = "release"
FABRIC = FILES / "small.fabric.yaml"
MRC = sys.executable, "-m", "mrc_lab"
ACTIONS = {
    "transfer": {"from": "h0", "to": "h1", "size": "4KiB"},
    "incast": {"to": "h1", "size": "4KiB"},
    "stop": {},
    "fault": {"action": "down", "plane": 1},
    "clear": {},
    "trim": {"threshold": "auto"},
}


@contextmanager
def first_line(*arguments):
    """For a command that goes on until it is stopped."""
    command = [*MRC, *arguments, "--name", NAME, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


def ask(console, path, values=None):
    with closing(http.client.HTTPConnection("127.0.0.1", console["port"], timeout=60)) as link:
        if values is None:
            link.request("GET", path)
        else:
            token = {"Authorization": f"Bearer {console['token']}"}
            link.request("POST", path, json.dumps(values), token)
        reply = link.getresponse()
        return f"{reply.status} {reply.headers.get_content_type()}", reply.read().decode()


def metrics(console):
    for family in text_string_to_metric_families(ask(console, "/metrics")[1]):
        yield f"metric {family.name}", family.type
        for sample in family.samples:
            # One more label would split each series that a dashboard has saved.
            yield f"series {sample.name}", f"labelled by [{', '.join(sorted(sample.labels))}]"


def routes(console):
    """Of these, docs/console.md promises only /metrics. The others serve the page itself."""
    for path in ("/", "/news", "/metrics"):
        yield f"GET {path}", ask(console, path)[0]
    for action, values in ACTIONS.items():
        yield f"POST /actions/{action}", ask(console, f"/actions/{action}", values)[0]


def test_commands_metrics_and_console(call, mrc, tmp_path):
    """It is one test because each step leaves the lab as the next one needs it."""
    engine, facts = require_engine("embedded"), {}

    def do(*arguments):
        return call(*arguments, "--name", NAME)

    def keys(name, *arguments, status=0):
        text = call(*name.split(), *arguments, "--name", NAME, "--json", status=status)
        facts.update(json_keys(f"mrc {name}", printed := json.loads(text)))
        return printed

    try:
        started = mrc("up", FABRIC, "--engine", engine, "--name", NAME, "--json")
        facts.update(json_keys("mrc up", json.loads(started.stdout)))
        do("capture", "start", tmp_path / "links")
        keys("send", "h0", "h1", FABRIC, "--out", tmp_path / "copy")
        keys("capture stop")
        keys("paths")
        keys("trace", "h0", "h1")
        keys("perf bw", "h0", "h1", "-n", 5, "-s", 4096)
        keys("perf lat", "h0", "h1", "-n", 5)
        keys("counters")
        with first_line("counters", "--watch") as reading:
            facts.update(json_keys("mrc counters --watch", reading))
        keys("trim", "--to", "h1", "--dscp", 21)
        keys("apply")
        do("deny", "add", "--switch", "p0-t1-0")
        keys("deny list")
        do("deny", "clear")
        keys("fault add", "down", "--link", "p0-t0-0", "p0-t1-0", "--for", "10min")
        keys("fault list")
        switch = keys("status")["switches"]["p1-t1-0"]
        keys("health", "--probes", 20, status=1)
        with first_line("console", "--port", "0") as console:
            facts.update(json_keys("mrc console", console))
            served = dict(metrics(console)) | dict(routes(console))
        install = "--install", switch["grpc"], "--device-id", switch["device_id"], "--json"
        done = mrc("exec", "--name", NAME, "--", *MRC, "tables", FABRIC, "p1-t1-0", *install)
        facts.update(json_keys("mrc tables --install", json.loads(done.stdout)))
    finally:
        do("down")
    check("json-running-lab", facts)
    check("console", served)
