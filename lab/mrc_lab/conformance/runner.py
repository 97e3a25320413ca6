"""The `ptf` process: its command line, and what its cases report."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mrc_fabric import InputError
from mrc_lab.conformance.catalog import CASES_FOLDER, Case

_TICK_SECONDS = 0.05


def ptf_command(
    cases: Sequence[Case], shuffle: int | None, folder: Path, case_timeout: float
) -> list[str]:
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if (script := shutil.which("ptf", path=path)) is None:
        raise InputError("the `ptf` command is not installed beside this Python or on PATH")
    command = [sys.executable, "-Pm", "mrc_lab.conformance.launcher", script]
    command += ["--allow-user", "--test-dir", str(CASES_FOLDER)]
    # PTF deletes the log file or folder that it is given, so it gets one of ours.
    command += ["--log-file", str(folder / "ptf.log"), "--debug", "info"]
    command += ["--test-case-timeout", str(max(1, round(case_timeout)))]
    if shuffle is not None:
        command += ["--test-order", "rand", f"--test-order-seed={shuffle}"]
    return command + [f"{case.module}.{case.name}" for case in cases]


def port_options(ports: Mapping[int, str], device_socket: str | None) -> list[str]:
    if device_socket:
        numbers = ",".join(map(str, ports))
        return ["--platform", "nn", "--device-socket", f"0-{{{numbers}}}@{device_socket}"]
    return [f"--interface={port}@{interface}" for port, interface in ports.items()]


def records(
    command: list[str], folder: Path, target: Path, patience: float
) -> Iterator[dict[str, Any]]:
    """What the cases report, as they end. PTF is stopped if it stays silent too long."""
    from mrc_lab.realtime.namespace import end_with_parent

    journal = folder / "journal"
    journal.touch()
    environment = os.environ | {"MRC_PTF_TARGET": str(target), "MRC_PTF_JOURNAL": str(journal)}
    with (folder / "output").open("wb") as output, journal.open() as lines:
        ptf = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            preexec_fn=end_with_parent,
        )
        try:
            silence, partial = 0.0, ""
            while True:
                ended = ptf.poll() is not None
                *whole, partial = (partial + lines.read()).split("\n")
                yield from map(json.loads, whole)
                silence = 0 if whole else silence + _TICK_SECONDS
                if silence > patience:
                    output.write(
                        f"\nit was stopped after {patience:g} s without a verdict\n".encode()
                    )
                if ended or silence > patience:
                    return
                with suppress(subprocess.TimeoutExpired):
                    ptf.wait(_TICK_SECONDS)
        finally:
            ptf.kill()
            ptf.wait()


def last_words(folder: Path) -> str:
    said = (folder / "output").read_text(errors="replace").strip().splitlines()
    return said[-1] if said else "no message"
