"""Runs the chosen cases under the real `ptf`, against the lab's switch or someone else's."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mrc_fabric import Fabric, InputError, MrcError
from mrc_lab.conformance import catalog
from mrc_lab.conformance.catalog import CASES_FOLDER, Case
from mrc_lab.conformance.target import Target, Tolerances, load_target
from mrc_lab.conformance.verdicts import Report, Verdict, judge, write_junit
from mrc_lab.engines.capture import is_own_capture
from mrc_lab.engines.choice import Choice, choose_engine
from mrc_lab.engines.program import open_pipeline
from mrc_lab.replacing import check_replaceable, replacing

_SMALLEST_FABRIC = Fabric(planes=1, t0_per_plane=1, t1_per_plane=1, hosts_per_t0=1)
_GRACE_SECONDS = 60

_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Request:
    known: list[Case]
    chosen: list[Case]
    target: Path | None
    engine: str
    p4: Path | None
    required: Sequence[str]
    captures: Path
    junit: Path | None
    shuffle: int | None
    own_cases: Path | None = None


def run_suite(
    request: Request, on_engine: Callable[[Choice], None], on_verdict: Callable[[Verdict], None]
) -> Report:
    if sys.platform != "linux":
        raise InputError("the PTF suite needs Linux")
    if request.junit:
        _prepare_output(request.junit)
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="mrc-ptf-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        if request.target:
            target = _external_target(request, request.target)
            target_file, tolerances = request.target.absolute(), target.tolerances
            expected_failures = target.expected_failures
            wrapper, ports = [], port_options(target.ports, target.device_socket)
        else:
            from mrc_lab.conformance import bench

            choice = choose_engine(request.engine, real_time=True, needs_interfaces=False)
            on_engine(choice)
            pipeline = stack.enter_context(
                open_pipeline(request.p4, choice.engine, _SMALLEST_FABRIC)
            )
            target_file, tolerances, expected_failures = folder / "target.json", Tolerances(), {}
            wrapper = bench.command(folder, choice.engine, pipeline.json_path)
            ports = port_options(dict.fromkeys(bench.PORTS, ""), bench.packet_socket(folder))

        about = {"mrc_lab": version("mrc-lab"), "ptf": version("ptf")}
        waiting, verdicts = {case.name: case for case in request.chosen}, []
        ptf = ptf_command(request, folder, tolerances.case_timeout)
        max_silence = tolerances.case_timeout + _GRACE_SECONDS
        for record in records([*wrapper, *ptf, *ports], folder, target_file, max_silence):
            if "fatal" in record:
                raise (InputError if record["bad_input"] else MrcError)(record["fatal"])
            if "about" in record:
                about = record["about"] | about
                continue
            seen = Verdict(waiting.pop(record.pop("case")), **record)
            verdicts.append(
                _keep_capture(judge(seen, request.required, expected_failures), request.captures)
            )
            on_verdict(verdicts[-1])
        if waiting:
            tail = log_tail(folder)
            if not verdicts:
                raise MrcError(f"PTF ran no case: {tail}")
            verdicts += [
                Verdict(case, "error", detail=f"not run, because PTF ended: {tail}")
                for case in waiting.values()
            ]
    report = Report(about, verdicts)
    if request.junit:
        write_junit(report, request.junit)
    return report


def _prepare_output(path: Path) -> None:
    """An earlier run's verdicts must not stand in for this one's, if this one cannot start."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_replaceable(path)
        if path.is_file():
            with replacing(path):
                pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _external_target(request: Request, path: Path) -> Target:
    from mrc_fabric.interfaces import Interface

    if request.p4 or request.engine != "auto":
        raise InputError(
            "--engine and --p4 choose a switch for the suite to start; --target starts none"
        )
    target = load_target(path)
    catalog.check_known(
        request.known, list(target.expected_failures), f"{path}: expected_failures: "
    )
    for port, name in target.ports.items():
        if name:
            try:
                Interface(name).close()
            except InputError as error:
                raise InputError(f"{path}: ports.{port}: {error}") from None
    return target


def _keep_capture(verdict: Verdict, captures: Path) -> Verdict:
    kept = captures / f"{verdict.case.name}.pcap"
    if verdict.capture is None or not verdict.is_bad:
        with suppress(OSError, InputError):  # An earlier failure's capture would mislead.
            if is_own_capture(kept):
                check_replaceable(kept)
                kept.unlink()
        return replace(verdict, capture=None)
    try:
        captures.mkdir(parents=True, exist_ok=True)
        with replacing(kept, "wb") as file:
            file.write(Path(verdict.capture).read_bytes())
    except (OSError, MrcError) as error:
        return replace(
            verdict,
            capture=None,
            detail=f"{verdict.detail}\n(the capture was not kept: {error})",
        )
    return replace(verdict, capture=str(kept))


def ptf_command(request: Request, folder: Path, case_timeout: float) -> list[str]:
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if (script := shutil.which("ptf", path=path)) is None:
        raise InputError("the `ptf` command is not installed beside this Python or on PATH")
    command = [sys.executable, "-Pm", "mrc_lab.conformance.launcher", script]
    cases = catalog.merged_folder(request.own_cases, folder) if request.own_cases else CASES_FOLDER
    command += ["--allow-user", "--test-dir", str(cases)]
    # PTF deletes the log file or folder that it is given, so it gets one of ours.
    command += ["--log-file", str(folder / "ptf.log"), "--debug", "info"]
    command += ["--test-case-timeout", str(max(1, round(case_timeout)))]
    if request.shuffle is not None:
        command += ["--test-order", "rand", f"--test-order-seed={request.shuffle}"]
    return command + [f"{case.module}.{case.name}" for case in request.chosen]


def port_options(ports: Mapping[int, str], device_socket: str | None) -> list[str]:
    if device_socket:
        numbers = ",".join(map(str, ports))
        return ["--platform", "nn", "--device-socket", f"0-{{{numbers}}}@{device_socket}"]
    return [f"--interface={port}@{interface}" for port, interface in ports.items()]


def records(
    command: list[str], folder: Path, target: Path, max_silence: float
) -> Iterator[dict[str, Any]]:
    """What the cases report, as they end. PTF is stopped if it stays silent too long."""
    from mrc_lab.engines.namespace import end_with_parent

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
                if silence > max_silence:
                    output.write(
                        f"\nit was stopped after {max_silence:g} s without a verdict\n".encode()
                    )
                if ended or silence > max_silence:
                    return
                with suppress(subprocess.TimeoutExpired):
                    ptf.wait(_TICK_SECONDS)
        finally:
            ptf.kill()
            ptf.wait()


def log_tail(folder: Path) -> str:
    tail = (folder / "output").read_text(errors="replace").strip().splitlines()
    return tail[-1] if tail else "no message"
