"""Runs one target under atheris, which the `fuzz` extra installs.

Usage: python -m tests.fuzz TARGET CORPUS_DIR [LIBFUZZER_FLAG...]

The corpus grows from run to run. An input that fails is saved beside it, as CORPUS_DIR-crash-...
"""

import importlib
import logging
import sys
from pathlib import Path

import atheris

from tests.fuzz import TARGETS

if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
name, corpus, flags = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]

with atheris.instrument_imports(include=["mrc_bmv2", "mrc_fabric", "mrc_host", "mrc_lab"]):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)

logging.disable()
defaults = ["-timeout=10", "-max_total_time=60", f"-artifact_prefix={corpus}-"]
atheris.Setup([sys.argv[0], str(corpus), *defaults, *flags], target.check)
atheris.Fuzz()
