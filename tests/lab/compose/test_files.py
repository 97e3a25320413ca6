"""What `mrc compose` writes. None of this needs Docker."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from mrc_bmv2 import Pipeline
from mrc_fabric import Fabric, InputError, load_fabric
from mrc_lab.engines.compose import project as rendering
from mrc_lab.engines.compose.project import DEFAULT_FABRIC, EMBEDDED, MAIN, render, write_project
from mrc_lab.engines.folder import switch_options

ROOT = Path(__file__).parents[3]
SHAPE = "planes: 3\nt0_per_plane: 2\nt1_per_plane: 1\nhosts_per_t0: 3\n"


def services(text):
    return yaml.safe_load(text)["services"]


def carried_fabric(text):
    pieces = (piece.replace("$$", "$") for piece in services(text)["lab"]["command"])
    return Fabric.from_values(json.loads("".join(pieces)))


def test_the_committed_files_are_current():
    for name, text in render(DEFAULT_FABRIC, ".").items():
        assert (ROOT / name).read_text() == text, "run `mrc compose` at the top of the checkout"


def test_every_node_and_setting_is_carried(mrc, tmp_path):
    file, out = tmp_path / "fabric.yaml", tmp_path / "new/lab"
    file.write_text(SHAPE + "link_rate: 2.5Mb/s\ntrimming: {size: 300}\n")
    report = json.loads(mrc("compose", file, "--out", out, "--json").stdout)
    main, override = (Path(path).read_text() for path in report["files"])
    fabric, found = load_fabric(file), services(main)

    assert carried_fabric(main) == fabric
    assert {f"h{n}" for n in range(6)} < found.keys()
    for switch in fabric.topology.switches:
        arguments = switch_options(fabric, switch).bmv2_command()[1:]
        assert shlex.split(found[switch.name]["command"]) == [switch.name, *arguments]
    on_bmv2 = {name for name, service in found.items() if "p4lang" in service["image"]}
    assert on_bmv2 == {name for name, service in services(override).items() if "image" in service}
    assert (out / found["lab"]["build"]["context"] / "Dockerfile").is_file()
    assert (out / "files").is_dir()


def test_entries_are_carried_as_text():
    entry = {"table": "it's ${HOME}", "action": 'a "b"', "params": {"c": "0x10"}}
    fabric = Fabric.from_values(DEFAULT_FABRIC.to_json() | {"entries": [entry]})
    main = render(fabric, ".")[MAIN]
    assert "$${HOME}" in main
    assert carried_fabric(main) == fabric


def test_a_long_fabric_is_split_into_arguments(monkeypatch):
    monkeypatch.setattr(rendering, "_LONGEST_ARGUMENT", 7)
    main = render(DEFAULT_FABRIC, ".")[MAIN]
    assert len(services(main)["lab"]["command"]) > 10
    assert carried_fabric(main) == DEFAULT_FABRIC


def test_no_service_has_more_than_it_needs():
    files = render(DEFAULT_FABRIC, ".")
    for name, service in services(files[MAIN]).items():
        assert service["cap_drop"] == ["ALL"]
        if name != "console":
            assert service["network_mode"] in ("none", "service:lab", "service:ptf-switch")
            assert "ports" not in service
        assert not service.keys() & {"privileged", "pid", "devices"}
        assert service.get("volumes", []) in ([], ["./files:/files"])
        assert ("NET_ADMIN" in service.get("cap_add", [])) == (name == "lab")
    assert "NET_ADMIN" not in files[EMBEDDED]


def test_only_p4langs_image_is_held_to_amd64():
    files = render(DEFAULT_FABRIC, ".")
    override = services(files[EMBEDDED])
    for name, service in services(files[MAIN]).items():
        if "p4lang" in service["image"]:
            assert service["platform"] == "${MRC_BMV2_PLATFORM:-linux/amd64}"
            assert override[name]["platform"] == "linux"
        else:
            assert "platform" not in service


def test_the_console_is_apart_and_published_on_loopback():
    console = services(render(DEFAULT_FABRIC, ".")[MAIN])["console"]
    [port] = console["command"]
    assert console["ports"] == [f"127.0.0.1:{port}:{port}"]
    assert console["ipc"] == "service:lab"
    assert not console.keys() & {"network_mode", "cap_add", "volumes"}


def test_large_bursts_get_large_socket_buffers():
    files = render(DEFAULT_FABRIC.model_copy(update={"link_rate": 5e8}), ".")
    assert "NET_ADMIN" in services(files[MAIN])["h0"]["cap_add"]
    assert "NET_ADMIN" in services(files[EMBEDDED])["p0-t0-0"]["cap_add"]


@pytest.mark.parametrize("path", ["../a b", "it's: #here", "${HOME}", 'a"\\\nb', "@nodes", "é😀"])
def test_a_path_stays_text(path):
    context = services(render(DEFAULT_FABRIC, path)[MAIN])["lab"]["build"]["context"]
    assert context == path.replace("$", "$$")


def test_own_program_is_copied_and_mounted(mrc, tmp_path):
    mrc("compose", "--p4", Pipeline.bundled().json_path, cwd=tmp_path)
    lab = services((tmp_path / MAIN).read_text())["lab"]
    assert "./pipeline:/pipeline:ro" in lab["volumes"]
    copy = Pipeline.beside(tmp_path / lab["environment"]["MRC_P4"].lstrip("/"))
    assert copy.device_config == Pipeline.bundled().device_config


def test_only_its_own_files_are_replaced(mrc, tmp_path):
    mrc("compose", cwd=tmp_path)
    mrc("compose", cwd=tmp_path)
    (tmp_path / MAIN).write_text("services: {mine: {}}\n")
    assert "was not written by" in mrc("compose", cwd=tmp_path, status=2).stderr
    assert (tmp_path / MAIN).read_text() == "services: {mine: {}}\n"


@pytest.mark.parametrize(
    ("extra", "options", "cause"),
    [("link_rate: 100Gb/s\n", [], "link_rate"), ("", ["--p4", "absent.json"], "absent.json")],
)
def test_bad_input_writes_nothing(mrc, tmp_path, extra, options, cause):
    (tmp_path / "fabric.yaml").write_text(SHAPE + extra)
    assert cause in mrc("compose", "fabric.yaml", *options, cwd=tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["fabric.yaml"]


def test_external_switches_are_refused(tmp_path):
    fabric = DEFAULT_FABRIC.model_copy(update={"external": {"p0-t1-0": object()}})
    with pytest.raises(InputError, match="external"):
        write_project(fabric, tmp_path)
