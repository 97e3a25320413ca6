"""Runs a compose project's services as plain processes, in the network of its `lab` service.

It takes commands and variables from the compose files, and programs from PATH. It has no images,
mounts or limits on capabilities.
"""

import os
import shlex
import signal
import subprocess
import sys
import sysconfig

import yaml

from mrc_lab import Lab
from mrc_lab.engines.compose.project import EMBEDDED, MAIN, render
from mrc_lab.engines.folder import LabFolder
from mrc_lab.waiting import wait_for

_ENTER = """
import os, pathlib, sys
from mrc_lab.engines import namespace
if sys.argv[1]:
    namespace.join(int(sys.argv[1]))
else:
    namespace.isolate()
    pathlib.Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
namespace.end_with_parent()
os.execvp(sys.argv[2], sys.argv[2:])
"""


class StandIn:
    def __init__(self, fabric, engine, directory):
        files = render(fabric, ".")
        self._services = yaml.safe_load(files[MAIN])["services"]
        if engine == "embedded":
            for name, changes in yaml.safe_load(files[EMBEDDED])["services"].items():
                service = self._services[name]
                variables = service.get("environment", {}) | changes.get("environment", {})
                service |= changes | {"environment": variables}
        self._directory = directory
        self._folder = LabFolder(directory / self._services["lab"]["environment"]["MRC_LAB"])
        self.processes = {}

    def __enter__(self):
        self.start("lab")
        assert wait_for(self._folder.socket("wires").exists, 60)
        return self

    def __exit__(self, *exc_info):
        for process in reversed(self.processes.values()):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def attach(self):
        return Lab(self._folder)

    def start(self, *names):
        for name in names:
            self.processes[name] = self._launch(name)

    def run(self, name, *arguments):
        with self._launch(name, *arguments, stdout=subprocess.PIPE) as process:
            return process.communicate()[0]

    def _launch(self, name, *arguments, **options):
        service = self._services[name]
        command = service.get("command", [])
        words = service["entrypoint"] + (
            shlex.split(command) if isinstance(command, str) else command
        )
        network = str(self.processes["lab"].pid) if self.processes else ""
        own = {
            "MRC_STATE_DIR": str(self._directory),
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        }
        return subprocess.Popen(
            [
                sys.executable,
                "-c",
                _ENTER,
                network,
                *(w.replace("$$", "$") for w in words),
                *arguments,
            ],
            env=os.environ | service["environment"] | own,
            cwd=self._directory,
            start_new_session=True,
            **options,
        )
