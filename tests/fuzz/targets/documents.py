"""Any file loads as a fabric, a scenario or a target, or is refused in one line that names it."""

import tempfile
from pathlib import Path
from unittest import mock

import yaml

from mrc_fabric import InputError, load_fabric
from mrc_fabric.documents import Document
from mrc_lab import bundled
from mrc_lab.conformance.target import load_target
from mrc_lab.scenario.model import load_scenario

_EVERY_KEY = b"""
<<: &shape {planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 2}
link_delay: 1.5us
ecn: {min_depth: 1KiB, max_depth: 9KiB}
dscp: {control: 46}
trimming:
  max_share: 12.5%
  ports: [{to: h*, dscp: 9}, {switch: "p?-t1-[01]", port: 1, classes: trimmable}]
  opt_out: [{from: h1, to: "fd00::/8"}]
entries: [&entry {table: t, match: {k: '::/0'}, action: a, params: {p: 0x10}}, *entry]
external: {p0-t1-0: {ports: {1: eth1, 2: eth2}}}
"""
_JSON = rb"""{"fabric": {"planes": 1, "t0_per_plane": 1, "t1_per_plane": 1, "hosts_per_t0": 2},
 "traffic": [{"name": "\ud83d\udd27", "from": ["h0"], "to": "h1", "size": 1}], "faults": null}"""


def seeds():
    examples = (path.read_bytes() for path in sorted(bundled.EXAMPLES.glob("scenarios/*.yaml")))
    target = (bundled.EXAMPLES / "target.yaml").read_bytes().replace(b".py:", b":")
    return [_EVERY_KEY, _JSON, target, *examples]


def check(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "file.yaml")
        path.write_bytes(data)
        if (document := _attempt(Document, path)) is None:
            return
        # A file must not mean one thing where libyaml is installed, and another where it is not.
        with mock.patch.object(yaml, "__with_libyaml__", False):
            assert (_attempt(Document, path) or document).data == document.data
        keys = document.data if isinstance(document.data, dict) else ()
        if isinstance(keys, dict) and isinstance(keys.get("fabric"), str):
            return  # It names a file, which could be any on this machine.
        if "adapter" in keys:
            _attempt(load_target, path)
        elif loaded := _attempt(load_scenario if "traffic" in keys else load_fabric, path):
            assert loaded.from_values(loaded.to_json()).to_json() == loaded.to_json()


def _attempt(load, path):
    try:
        return load(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        assert str(error).isprintable()
        return None
