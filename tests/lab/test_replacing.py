"""Output files: what they held, and who may read them, is never lost."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mrc_fabric import InputError, MrcError
from mrc_lab import replacing as module
from mrc_lab.engines.capture import Capture
from mrc_lab.replacing import check_replaceable, replacing

SCENARIO = """
fabric: {planes: 1, t0_per_plane: 2, t1_per_plane: 1, hosts_per_t0: 1}
traffic: [{name: café, from: h0, to: h1, size: 8KiB}]
"""


def write(path, text="new"):
    with replacing(path) as file:
        file.write(text)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_text("old")
    return tmp_path / "old"


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "scenario.yaml").write_text(SCENARIO, encoding="utf-8")
    return tmp_path / "scenario.yaml"


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o664])
@pytest.mark.parametrize("unnamed", [True, False])
def test_the_mode_is_kept(old, mode, unnamed, monkeypatch):
    if not unnamed:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    old.chmod(mode)
    check_replaceable(old)
    assert old.read_text() == "old"
    write(old)
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", mode)
    assert list(old.parent.iterdir()) == [old]


def test_a_read_only_file_and_a_folder_are_refused(old):
    old.chmod(0o444)
    for attempt in (write, check_replaceable):
        with pytest.raises(InputError, match="read-only"):
            attempt(old)
        with pytest.raises(InputError, match="Is a directory"):
            attempt(old.parent)
    assert old.read_text() == "old"


def test_a_link_stays_a_link(old):
    (link := old.with_name("link")).symlink_to(old.name)
    write(link)
    assert link.is_symlink() and old.read_text() == "new"


def test_an_open_descriptor_is_appended_to(old):
    with old.open("a") as file:
        write(old.parent / f"/dev/fd/{file.fileno()}")
    assert old.read_text() == "oldnew"


def test_a_pipe_is_written_into_unless_nothing_reads_it(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(pipe.read_text)
        write(pipe, "x" * 2**18)
    assert len(reading.result()) == 2**18 and pipe.is_fifo()
    monkeypatch.setattr(module, "_READER_SECONDS", 0)
    with pytest.raises(InputError, match="nothing opened this pipe"):
        write(pipe)


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(MrcError, match="cannot write /dev/full: No space left"):
        write(tmp_path / "/dev/full")


@pytest.mark.parametrize(
    ("command", "first", "last"),
    [
        ("run --engine sim --report", "<!doctype html>", "</html>"),
        ("sweep --engine sim --seeds 1 --csv", "", ""),
        ("plan --cabling", "", ""),
    ],
)
def test_standard_output_gets_the_file_alone(mrc, scenario, old, command, first, last):
    name, *options = command.split()
    with old.open("a") as log:
        line = [sys.executable, "-m", "mrc_lab", name, scenario, *options, "/dev/stdout"]
        subprocess.run(line, stdout=log, check=True)
    text = old.read_text(encoding="utf-8").strip().lower()
    assert text.startswith("old" + first) and text.endswith(last)
    assert first or len({row.count(",") for row in text.splitlines()}) == 1
    assert "standard output" in mrc(*line[3:], "--json", status=2).stderr


def test_an_ascii_locale_still_gets_the_result(mrc, scenario, tmp_path):
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = "--engine", "sim", "--report", tmp_path / "r.html"
    assert r"caf\xe9" in mrc("run", scenario, *options, env=plain).stdout
    assert "café" in (tmp_path / "r.html").read_text(encoding="utf-8")
    typed = "--set", "traffic.0.name=thé"
    assert r"th\xe9" in mrc("run", scenario, *options, *typed, env=plain).stdout


def capture(folder, *senders):
    recording = Capture(folder)
    for sender in senders:
        recording.add(sender, "p0-t0-0", 0, b"frame")
    recording.flush()


def test_a_capture_replaces_the_last_one_whole_and_nothing_else(tmp_path):
    capture(tmp_path, "h0", "h1")
    kept = tmp_path / "h0--p0-t0-0.pcap"
    kept.chmod(0o600)
    for name in ("mine.pcap", "before--after.pcap"):
        (tmp_path / name).write_bytes(kept.read_bytes())
    capture(tmp_path, "h0", "h2")
    names = {"mine", "before--after", "h0--p0-t0-0", "h2--p0-t0-0"}
    assert {file.stem for file in tmp_path.iterdir()} == names
    assert kept.stat().st_mode & 0o777 == 0o600 and kept.read_bytes().count(b"frame") == 1


def test_a_capture_is_refused_where_it_would_mix_with_another(tmp_path):
    first = Capture(tmp_path)
    with pytest.raises(InputError, match="another capture is writing"):
        Capture(tmp_path)
    first.flush()
    (tmp_path / "h5--p0-t0-0.pcap").write_text("from tcpdump")
    with pytest.raises(InputError, match="the lab did not write it"):
        Capture(tmp_path)
