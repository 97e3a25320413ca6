"""Records BMv2's answers, after recompiling any feature program that has changed.

Usage: python -m tests.bmv2.renew [NAME]...
"""

import sys

from mrc_bmv2 import p4c
from mrc_bmv2.launch import bmv2_version
from mrc_fabric import InputError
from mrc_lab.engines import namespace
from mrc_lab.engines.choice import unavailable_reason
from tests.bmv2.comparison import record, run_on
from tests.bmv2.fabric_frames import fabric_case
from tests.bmv2.features import FEATURES, PROGRAMS, compiled, feature_case
from tests.bmv2.process import running

NAMES = ["mrc", *FEATURES]


def renew(names):
    if unknown := set(names) - set(NAMES):
        raise InputError(f"no case is named {min(unknown)}; there are {', '.join(NAMES)}")
    if problem := unavailable_reason("bmv2"):
        raise InputError(f"recording needs BMv2: {problem}")
    namespace.isolate()
    for name in names:
        if name in FEATURES:
            _recompile(name)
        case = feature_case(name) if name in FEATURES else fabric_case()
        with running("bmv2", cpu_port=case.cpu_port) as switch:
            answers = run_on(switch, case)
        record(case, answers, bmv2_version())
        print(f"{name}: {len(case.frames)} frames in, {len(answers.sent)} out")


def _recompile(name):
    source, folder = PROGRAMS / f"{name}.p4", PROGRAMS / "compiled"
    if not (folder / f"{name}.stamp").exists() or not p4c.is_current(source, compiled(name)):
        p4c.compile_p4(source, folder)


if __name__ == "__main__":
    try:
        renew(sys.argv[1:] or NAMES)
    except InputError as error:
        sys.exit(str(error))
