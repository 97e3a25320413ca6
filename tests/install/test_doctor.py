"""Each thing that `mrc doctor` finds missing comes with a hint."""

import json
import os
import sys

import pytest

from mrc_lab.engines import choice
from mrc_lab.ops import doctor


def check(name, checks):
    return next(check for check in checks if check["name"] == name)


def examine_with(monkeypatch, settings):
    monkeypatch.setattr(doctor, "_sysctl", settings.get)
    return [check.to_json() for check in doctor.examine()]


def test_no_bmv2(mrc, tmp_path):
    environment = os.environ | {"PATH": str(tmp_path)}
    report = json.loads(mrc("doctor", "--json", env=environment).stdout)
    assert check("bmv2", report["checks"])["finding"] == "simple_switch_grpc is not on PATH"
    assert not report["engines"]["bmv2"]
    assert report["auto"] != "bmv2"
    text = mrc("doctor", env=environment).stdout
    assert "NO  bmv2" in text
    assert "p4lang-bmv2" in text


@pytest.mark.parametrize(
    ("on_help", "ok", "finding"),
    [
        ("echo '  --priority-queues arg'", True, "simple_switch_grpc 1.15.0-abc"),
        ("echo '  --drop-port arg'", False, "BMv2 1.15.0-abc has no priority queues"),
        ("echo 'no libpi.so.0' >&2; exit 127", False, "does not run (no libpi.so.0)"),
    ],
)
def test_bmv2_is_judged_by_its_options(monkeypatch, tmp_path, on_help, ok, finding):
    stand_in = tmp_path / "simple_switch_grpc"
    stand_in.write_text(f"#!/bin/sh\n[ $1 = --version ] && echo 1.15.0-abc && exit\n{on_help}\n")
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = check("bmv2", examine_with(monkeypatch, {}))
    assert (found["ok"], found["cure"] is None) == (ok, ok)
    assert found["finding"].endswith(finding)


@pytest.mark.parametrize(
    ("platform", "settings", "cure"),
    [
        ("linux", {"kernel.apparmor_restrict_unprivileged_userns": "1"}, "unprivileged_userns=0"),
        ("linux", {"kernel.unprivileged_userns_clone": "0"}, "userns_clone=1"),
        ("linux", {"kernel.unprivileged_userns_clone": "1"}, "Docker's default profile"),
        ("darwin", {}, "Use a Linux machine"),
    ],
)
def test_forbidden_namespaces(monkeypatch, platform, settings, cure):
    monkeypatch.setattr(choice, "unavailable_reason", lambda engine: "forbidden")
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("PATH", "")
    found = check("namespaces", examine_with(monkeypatch, settings))
    assert not found["ok"]
    assert cure in found["cure"]


def test_the_cure_for_small_socket_buffers_cures_them(monkeypatch):
    small = check("socket buffers", examine_with(monkeypatch, {"net.core.rmem_max": "212992"}))
    assert not small["ok"]
    setting, value = small["cure"].split("sysctl -w ")[1].rstrip("`.").split("=")
    assert check("socket buffers", examine_with(monkeypatch, {setting: value}))["ok"]
