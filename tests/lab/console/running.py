"""`mrc console` as a process, and plain HTTP to it."""

import http.client
import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager

from mrc_lab.engines.folder import LabFolder


class Console:
    def __init__(self, url, port, token):
        self.url, self.port, self.token = url, port, token

    def request(self, method, path, body=None, **headers):
        """The status and the text."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, named)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def act(self, action, values, **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        return self.request("POST", f"/actions/{action}", json.dumps(values), **headers)

    def is_live(self):
        return "panels" in json.loads(self.request("GET", "/news")[1])


@contextmanager
def run_console(name, port=0):
    command = [sys.executable, "-m", "mrc_lab", "console", "--json", "--name", name]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([*command, "--port", str(port)], text=True, **pipes)
    try:
        yield Console(**json.loads(process.stdout.readline()))
    finally:
        process.terminate()
        _, errors = process.communicate(timeout=30)
    assert "Traceback" not in errors, errors
    assert process.returncode == 0


def signal_process(lab, process, number):
    pid_file = LabFolder.named(lab.name).log(process).with_suffix(".pid")
    os.kill(int(pid_file.read_text()), number)
