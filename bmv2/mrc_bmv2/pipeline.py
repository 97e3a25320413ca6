"""A compiled P4 program: BMv2's JSON, and the P4Info beside it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from mrc_fabric import InputError

BUNDLED = Path(__file__).parent / "compiled" / "mrc.json"

_P4INFO_SUFFIXES = (".p4info.txtpb", ".p4info.txt", ".p4.p4info.txtpb", ".p4.p4info.txt", ".p4info")


@dataclass(frozen=True)
class Pipeline:
    json_path: Path
    p4info_path: Path

    @classmethod
    def bundled(cls) -> "Pipeline":
        return cls.beside(BUNDLED)

    @classmethod
    def beside(cls, json_path: Path) -> "Pipeline":
        if not json_path.is_file():
            raise InputError(f"{json_path}: no such file")
        candidates = [json_path.with_suffix(suffix) for suffix in _P4INFO_SUFFIXES]
        for candidate in candidates:
            if candidate.is_file():
                return cls(json_path, candidate)
        raise InputError(f"{json_path}: no P4Info beside it; expected {candidates[0].name}")

    @property
    def device_config(self) -> bytes:
        return self.json_path.read_bytes()

    @property
    def p4info(self) -> str:
        return self.p4info_path.read_text(encoding="utf-8", errors="replace")

    def copy_to(self, json_path: Path) -> "Pipeline":
        shutil.copyfile(self.json_path, json_path)
        shutil.copyfile(self.p4info_path, json_path.with_suffix(_P4INFO_SUFFIXES[0]))
        return Pipeline.beside(json_path)
