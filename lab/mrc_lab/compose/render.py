"""The text of a fabric's compose files, from the two templates beside this file."""

import json
import string
import textwrap
from collections.abc import Iterable
from pathlib import Path

from mrc_bmv2.launch import SwitchOptions
from mrc_fabric import Fabric, Timing, topology
from mrc_lab.compose import ptf
from mrc_lab.console import DEFAULT_PORT
from mrc_lab.realtime.naming import switch_options

MAIN, EMBEDDED = "docker-compose.yml", "docker-compose.embedded.yml"
SHARED_FOLDER, PIPELINE_FOLDER = "files", "pipeline"

_HERE = Path(__file__).parent
_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KiB.
_USUAL_SOCKET_BUFFER = 212_992  # net.core.rmem_max, as most systems leave it.


class _Template(string.Template):
    delimiter = "@"  # Compose has its own use for $.


def render(fabric: Fabric, context: str, pipeline: str | None = None) -> dict[str, str]:
    """Texts by file name. `pipeline` names the user's compiled program in PIPELINE_FOLDER."""
    switches = {s.name: switch_options(fabric, s) for s in topology.switches(fabric)}
    hosts = [topology.host_name(host) for host in range(fabric.host_count)]
    folders = [f"./{SHARED_FOLDER}:/files"]
    if pipeline:
        folders.append(f"./{PIPELINE_FOLDER}:/pipeline:ro")
    values = {
        "summary": f"{fabric.planes} planes, {len(switches)} switches and {len(hosts)} hosts",
        "context": _quoted(context),
        "node_script": textwrap.indent(_literal((_HERE / "node.sh").read_text().strip()), " " * 6),
        "socket_capabilities": _socket_capabilities(fabric),
        "p4_environment": f", MRC_P4: /pipeline/{pipeline}" if pipeline else "",
        "console_port": DEFAULT_PORT,
        "folders": json.dumps(folders),
        "fabric": _lines(f"      - {_quoted(piece)}" for piece in _in_pieces(fabric)),
        "start_period": f"{60 + 2 * (len(switches) + len(hosts))}s",
        "nodes": _lines(
            [_host(name) for name in hosts] + [_switch(*item) for item in switches.items()]
        ),
        "node_dependencies": _lines(
            f"      {name}: {{condition: service_started}}"
            for name in ("controller", *hosts, *switches)
        ),
        "ptf_switch": _folded(" ".join(ptf.SWITCH.bmv2_command()[1:]), 6),
        "switches": _lines(f"  {name}: *switch" for name in switches),
    }
    return {
        name: _Template((_HERE / f"{name}.in").read_text()).substitute(values)
        for name in (MAIN, EMBEDDED)
    }


def _host(name: str) -> str:
    return f"  {name}:\n    <<: *host\n    command: {name} host {name}\n"


def _switch(name: str, options: SwitchOptions) -> str:
    command = _folded(" ".join([name, *options.bmv2_command()[1:]]), 6)
    return f"  {name}:\n    <<: *switch\n    command: >-\n{command}\n"


def _socket_capabilities(fabric: Fabric) -> str:
    """NET_ADMIN lifts the limit on socket buffers, so grant it only if an incast could fill one."""
    window = Timing.of(fabric, real_time=True).window
    if (fabric.host_count - 1) * window / fabric.planes <= _USUAL_SOCKET_BUFFER:
        return "[NET_RAW]"
    return "[NET_RAW, NET_ADMIN]  # The second for socket buffers that hold this fabric's bursts."


def _in_pieces(fabric: Fabric) -> list[str]:
    text = json.dumps(fabric.to_json())
    return [text[at : at + _LONGEST_ARGUMENT] for at in range(0, len(text), _LONGEST_ARGUMENT)]


def _literal(text: str) -> str:
    """Keeps compose from reading a variable's name in it."""
    return text.replace("$", "$$")


def _quoted(text: str) -> str:
    plain = text.isprintable() and "'" not in text
    return _literal(f"'{text}'" if plain else json.dumps(text, ensure_ascii=False))


def _folded(text: str, indent: int) -> str:
    lines = textwrap.wrap(text, 100 - indent, break_long_words=False, break_on_hyphens=False)
    return _lines(" " * indent + line for line in lines)


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(lines)
