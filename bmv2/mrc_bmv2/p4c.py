"""Runs p4c, and records which source its output came from.

Usage: python -m mrc_bmv2.p4c SOURCE.p4 OUTPUT_DIR
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mrc_bmv2.pipeline import Pipeline
from mrc_fabric import InputError, MrcError

COMPILER = "p4c-bm2-ss"
IMAGE = "p4lang/p4c:1.2.5.16"  # The release that compiled the bundled program.

_VERSION_SECONDS = 30
_COMPILE_SECONDS = 900  # Docker may have to pull the image first.
_DOCKER_FAILURES = (125, 126, 127)
_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def compile_p4(source: Path, output_dir: Path) -> Pipeline:
    """Writes NAME.json, NAME.p4info.txtpb and NAME.stamp, or leaves the old ones as they were."""
    if not source.is_file():
        raise InputError(f"{source}: no such file")
    with tempfile.TemporaryDirectory() as scratch:
        built = Pipeline(Path(scratch, "out.json"), Path(scratch, "out.p4info.txtpb"))
        compiler = _run_p4c(source, built)
        program = json.loads(built.device_config, object_hook=_without_source_info)
        built.json_path.write_text(json.dumps(program, indent=1) + "\n")
        output_dir.mkdir(parents=True, exist_ok=True)
        pipeline = built.copy_to(output_dir / f"{source.stem}.json")
    stamp = {"compiler": compiler, **fingerprint(source, pipeline)}
    pipeline.json_path.with_suffix(".stamp").write_text(json.dumps(stamp, indent=1) + "\n")
    return pipeline


def is_current(source: Path, pipeline: Pipeline) -> bool:
    """Checks by the stamp that source and output are unchanged since p4c ran, without p4c."""
    stamp = json.loads(pipeline.json_path.with_suffix(".stamp").read_text())
    return bool(fingerprint(source, pipeline).items() <= stamp.items())


def fingerprint(source: Path, pipeline: Pipeline) -> dict[str, str]:
    return {
        "source_sha256": _digest(_with_includes(source)),
        "output_sha256": _digest([pipeline.json_path, pipeline.p4info_path]),
    }


def compiler_version() -> str | None:
    if shutil.which(COMPILER) is None:
        return None
    run = _run([COMPILER, "--version"], _VERSION_SECONDS)
    version = re.search(r"\d+(\.\d+)+", run.stdout + run.stderr)
    return version[0] if version else "unknown"


def _run(
    command: list[str], timeout: float, folder: Path | None = None
) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise MrcError(f"{command[0]} did not finish in {timeout:g} s") from None


def _run_p4c(source: Path, built: Pipeline) -> str:
    """Runs a local p4c, or else p4lang's image, and returns the version or the image's name."""
    how_to_get = "install p4lang's p4lang-p4c package (https://github.com/p4lang/p4c)"
    folder, out = source.resolve().parent, built.json_path.parent
    if compiler := compiler_version():
        prefix = []
    elif shutil.which("docker"):
        compiler = os.environ.get("MRC_P4C_IMAGE", IMAGE)
        prefix = _in_container(compiler, folder, out)
        out = Path("/out")
    else:
        raise InputError(
            f"compiling {source} needs {COMPILER} or Docker, and neither is on PATH; {how_to_get}"
        )
    outputs = [
        "-o",
        str(out / built.json_path.name),
        "--p4runtime-files",
        str(out / built.p4info_path.name),
    ]
    # p4c runs in the source's folder, so that the output holds no path of this machine.
    command = [*prefix, COMPILER, *outputs, f"./{source.resolve().name}"]
    run = _run(command, _COMPILE_SECONDS, folder)
    stderr = run.stderr.strip()
    if (
        prefix
        and run.returncode
        and (run.returncode in _DOCKER_FAILURES or "docker" in stderr.lower())
    ):
        raise InputError(
            f"{COMPILER} is not on PATH, and Docker could not run {compiler}; "
            f"{how_to_get}. Docker said:\n{stderr}"
        )
    if run.returncode:
        raise InputError(f"{source} does not compile:\n{stderr}")
    sys.stderr.write(run.stderr)
    return compiler


def _in_container(image: str, source_folder: Path, out: Path) -> list[str]:
    command = ["docker", "run", "--rm", "--network", "none", "--workdir", "/src"]
    if image.startswith("p4lang/"):
        command += ["--platform", "linux/amd64"]  # They build no other.
    if sys.platform == "linux":
        command += ["--user", f"{os.getuid()}:{os.getgid()}"]
    for folder, place in ((source_folder, "target=/src,readonly"), (out, "target=/out")):
        quoted = str(folder).replace('"', '""')  # The option's value is a line of CSV.
        command += ["--mount", f'type=bind,"source={quoted}",{place}']
    return [*command, image]


def _with_includes(source: Path) -> list[Path]:
    files = [source.resolve()]
    for file in files:
        for name in _LOCAL_INCLUDE.findall(file.read_text(errors="replace")):
            included = (file.parent / name).resolve()
            if included.is_file() and included not in files:
                files.append(included)
    return files


def _digest(files: list[Path]) -> str:
    # Git may check text out with CRLF.
    contents = (file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def _without_source_info(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("source_info", None)
    return node


if __name__ == "__main__":
    try:
        print(compile_p4(Path(sys.argv[1]), Path(sys.argv[2])).json_path)
    except InputError as error:
        sys.exit(str(error))
