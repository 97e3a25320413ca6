"""Unmodified p4runtime-shell. It holds one global connection, so each test gives it a process."""

import os
import subprocess
import sys

from tests.bmv2.features import compiled
from tests.bmv2.process import TIMEOUT, running

PIPELINE = compiled("control_plane")

SCRIPT = """
import sys
import p4runtime_sh.shell as sh
from p4runtime_sh.p4runtime import P4RuntimeWriteException

address, p4info, program = sys.argv[1:]
sh.setup(device_id=1, grpc_addr=address, election_id=(1, 0), verbose=False,
         config=sh.FwdPipeConfig(p4info, program))
for key in ("5", "6"):
    entry = sh.TableEntry("small")(action="forward")
    entry.match["a"] = key
    entry.action["port"] = "3"
    entry.insert()
entry.delete()
ranked = sh.TableEntry("ranked")(action="forward", priority=4)
ranked.match["a"], ranked.match["b"], ranked.action["port"] = "8&&&8", "2..9", "4"
ranked.insert()
limit = sh.MeterEntry("limits")(index=1)
limit.cir = limit.cburst = limit.pir = limit.pburst = 1000
limit.modify()
sh.MulticastGroupEntry(1).add(2).add(3).insert()
sh.CloneSessionEntry(1).add(2).insert()
try:
    ranked.insert()
except P4RuntimeWriteException as error:
    print("refused:", "ALREADY_EXISTS" in str(error))
print("entries:", len(list(sh.TableEntry("small").read())))
print("hits:", [hit.packet_count for hit in sh.DirectCounterEntry("hits").read()])
print("cells:", len(list(sh.CounterEntry("arrivals").read())))
print("rate:", next(sh.MeterEntry("limits")(index=1).read()).cir)
sh.teardown()
"""

TYPED = """\
entry = table_entry["small"](action="forward")
entry.match["a"] = "5"
entry.action["port"] = "3"
entry.insert()
print("entries:", len(list(table_entry["small"].read())))
exit
"""


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_its_python_api_programs_either_switch(switch):
    printed = python(
        "-c", SCRIPT, switch.options.grpc_address, PIPELINE.p4info_path, PIPELINE.json_path
    )
    for line in ("refused: True", "entries: 1", "hits: [0]", "cells: 4", "rate: 1000"):
        assert line in printed.splitlines()
    frames = [bytes.fromhex(frame) for frame in ("0005 0000 00", "0006 0000 00", "0009 0002 00")]
    assert sorted(port for port, _ in switch.exchange([(0, f) for f in frames])) == [0, 3, 4]


def test_its_command_finds_the_pipeline_that_mrc_switch_started_with(tmp_path):
    with running("embedded", PIPELINE.json_path) as switch:
        printed = python(
            *("-m", "p4runtime_sh", "--grpc-addr", switch.options.grpc_address),
            input=TYPED,
            env=os.environ | {"IPYTHONDIR": str(tmp_path)},
        )
        assert "entries: 1" in printed
        frame = bytes.fromhex("0005 0000 00")
        assert switch.exchange([(0, frame)]) == [(3, frame)]


def test_mrc_shell_reads_and_writes_a_labs_switch(lab, mrc, tmp_path):
    typed = (
        'entry = table_entry["classes"](action="set_class")\n'
        'entry.match["dscp"], entry.action["class_id"] = "63", "1"\n'
        'count = lambda: len(list(table_entry["classes"].read()))\n'
        "before = count()\n"
        "entry.insert()\n"
        'print("added:", count() - before, "to some:", before > 0)\n'
        "entry.delete()\n"
        "exit\n"
    )
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    shell = mrc("shell", "p0-t0-0", "--name", lab.name, input=typed, env=environment)
    assert "added: 1 to some: True" in shell.stdout
