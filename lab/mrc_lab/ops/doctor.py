"""What this machine can run, and how to get the rest."""

import platform
import sys
from pathlib import Path
from typing import NamedTuple

from mrc_bmv2 import Pipeline, launch, p4c
from mrc_fabric import compiled
from mrc_lab.engines import choice

_WANTED_SOCKET_BUFFER = 4 * 2**20

_GET_BMV2 = (
    "Install p4lang's p4lang-bmv2 package, or use its p4lang/behavioral-model image: "
    "https://github.com/p4lang/behavioral-model. Until then the embedded engine runs the "
    "same P4 program."
)
_GET_P4C = (
    "It is needed only to change the P4. Install p4lang's p4lang-p4c package, or use its "
    "p4lang/p4c image: https://github.com/p4lang/p4c."
)
_SLOW = (
    "Results are the same, but come several times slower. Compiling needs a C compiler and "
    "Python's headers (`apt install gcc python3-dev`), and MRC_COMPILED unset."
)
# Settings that forbid user namespaces: the value that does so, and one that allows them.
_NAMESPACE_SETTINGS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
    "user.max_net_namespaces": ("0", "15000"),
}


class Check(NamedTuple):
    name: str
    ok: bool
    finding: str
    hint: str | None = None  # What the user can do about it.

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "ok": self.ok, "finding": self.finding, "cure": self.hint}


def examine() -> list[Check]:
    python = Check("python", True, f"{platform.python_version()} on {sys.platform}")
    return [python, _namespaces(), _bmv2(), _p4c(), _compiled(), _p4_as_c(), *_socket_buffers()]


def _namespaces() -> Check:
    problem = choice.unavailable_reason("embedded")
    if problem is None:
        return Check("namespaces", True, "a private network namespace can be made")
    commands = [
        f"sudo sysctl -w {setting}={allowing}"
        for setting, (forbidding, allowing) in _NAMESPACE_SETTINGS.items()
        if _sysctl(setting) == forbidding
    ]
    if sys.platform != "linux":
        hint = "Use a Linux machine, or the lab's docker-compose.yml."
    elif commands:
        hint = f"Allow user namespaces with `{' && '.join(commands)}`, or run as root."
    else:
        hint = (
            "User namespaces are forbidden here, as in Docker's default profile. Run as root "
            "outside a container, or use the lab's docker-compose.yml."
        )
    return Check("namespaces", False, problem, f"{hint} The sim engine needs none.")


def _bmv2() -> Check:
    if problem := launch.bmv2_obstacle():
        return Check("bmv2", False, problem, _GET_BMV2)
    return Check("bmv2", True, f"{launch.BMV2} {launch.bmv2_version()}")


def _p4c() -> Check:
    if version := p4c.compiler_version():
        return Check("p4c", True, f"{p4c.COMPILER} {version}")
    return Check("p4c", False, f"{p4c.COMPILER} is not on PATH", _GET_P4C)


def _compiled() -> Check:
    if problem := compiled.obstacle():
        return Check(
            "compiled hosts", False, f"hosts and sim run as plain Python: {problem}", _SLOW
        )
    return Check("compiled hosts", True, "the transport and sim are compiled")


def _p4_as_c() -> Check:
    from mrc_bmv2.embedded.program import load_program

    if problem := load_program(Pipeline.bundled().device_config).backend.fallback_reason:
        return Check("compiled P4", False, f"the P4 runs as Python: {problem}", _SLOW)
    return Check("compiled P4", True, "sim and embedded run the P4 as C")


def _socket_buffers() -> list[Check]:
    limit = _sysctl("net.core.rmem_max")
    if limit is None:
        return []
    finding = f"net.core.rmem_max is {limit}"
    if int(limit) >= _WANTED_SOCKET_BUFFER:
        return [Check("socket buffers", True, finding)]
    hint = f"Raise it with `sudo sysctl -w net.core.rmem_max={_WANTED_SOCKET_BUFFER}`."
    consequence = "without root, bursts on fast links can be lost uncounted"
    return [Check("socket buffers", False, f"{finding}: {consequence}", hint)]


def _sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return None
