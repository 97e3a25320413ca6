"""A compose project in a folder of its own, driven as a user drives it."""

import json
import os
import secrets
import subprocess

from mrc_lab.engines.compose.project import EMBEDDED, MAIN, SHARED_FOLDER, write_project

IMAGE = os.environ.get("MRC_IMAGE", "mrc-lab:local")
BMV2_IMAGE = os.environ.get("MRC_BMV2_IMAGE", "p4lang/behavioral-model:latest")

_FETCH = """
import sys, urllib.request as http
url, token, *body = sys.argv[1:]
headers = {"Authorization": f"Bearer {token}"}
request = http.Request(url, body[0].encode() if body else None, headers)
try:
    print(http.build_opener(http.ProxyHandler({})).open(request).read().decode())
except OSError as error:
    print(error)
"""


def docker(*arguments):
    done = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def obstacle(engine):
    """Why this engine cannot be tried under Docker here, if it cannot."""
    needs = {
        "no Docker engine answers": ["info"],
        "Docker has no compose plugin": ["compose", "version"],
        f"no image {IMAGE}; run `docker compose build`": ["image", "inspect", IMAGE],
    }
    if engine == "bmv2":
        needs[f"no image {BMV2_IMAGE}; pull it"] = ["image", "inspect", BMV2_IMAGE]
    for problem, probe in needs.items():
        try:
            docker(*probe)
        except (AssertionError, OSError, subprocess.TimeoutExpired):
            return problem
    return None


class Project:
    def __init__(self, directory, fabric, engine, p4=None):
        write_project(fabric, directory, p4)
        self.name = f"mrc-test-{secrets.token_hex(4)}"
        self.engine = engine
        self.files = directory / SHARED_FOLDER
        self.environment = os.environ | {"COMPOSE_PROGRESS": "plain"}
        self.environment["MRC_CONSOLE_PORT"] = str(20_000 + secrets.randbelow(10_000))
        self._command = ["docker", "compose", "-p", self.name, "-f", directory / MAIN]
        if engine == "embedded":
            self._command += ["-f", directory / EMBEDDED]

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.compose("down")

    def start(self, *arguments):
        return subprocess.Popen(
            [*self._command, *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def compose(self, *arguments, status=0):
        return finish(self.start(*arguments), status)

    def mrc(self, *arguments, status=0):
        return self.compose("exec", "-T", "lab", "mrc", *arguments, status=status)

    def console_address(self):
        return (
            self.compose("logs", "--no-log-prefix", "console").stdout.split("http://")[1].split()[0]
        )

    def ask_console(self, path, values=None):
        """By the published port. The tests' own network namespace cannot reach that."""
        address, token = self.console_address().split("/#token=")
        body = [] if values is None else [json.dumps(values)]
        outside = "run", "--rm", "--network", "host", IMAGE
        return docker(*outside, "python", "-c", _FETCH, f"http://{address}{path}", token, *body)

    def status(self):
        """Empty while the lab service cannot answer."""
        return json.loads(self.mrc("status", "--json", status=None).stdout or "{}")

    def is_well(self):
        return self.status().get("ok") and self.health() == "healthy"

    def health(self):
        return self.inspect("lab")[0]["State"]["Health"]["Status"]

    def inspect(self, *services):
        return json.loads(docker("inspect", *self.compose("ps", "-aq", *services).stdout.split()))

    def leftovers(self):
        ours = ["-q", "--filter", f"label=com.docker.compose.project={self.name}"]
        listings = (["ps", "-a"], ["volume", "ls"], ["network", "ls"])
        return [item for listing in listings for item in docker(*listing, *ours).split()]


def finish(process, status=0):
    try:
        out, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert status is None or process.returncode == status, out + errors
    return subprocess.CompletedProcess(process.args, process.returncode, out, errors)
