"""A lab's state folder: its description, its sockets and its logs. Only its owner can enter."""

import fcntl
import os
import re
import secrets
import shutil
import stat
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from mrc_bmv2 import Pipeline
from mrc_fabric import Fabric, InputError, topology


class LabSpec(BaseModel):
    fabric: Fabric
    engine: str
    composed: bool = False  # Docker Compose starts and ends its processes.

    @property
    def processes(self) -> list[str]:
        """All but the owner of the links."""
        hosts = map(topology.host_name, range(self.fabric.host_count))
        return ["controller", *hosts, *(switch.name for switch in topology.switches(self.fabric))]


@dataclass(frozen=True)
class LabFolder:
    path: Path

    @classmethod
    def named(cls, name: str) -> "LabFolder":
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise InputError(
                f"a lab's name is up to 64 letters, digits, '-', '_' and '.', not {name!r}"
            )
        return cls(state_root() / name)

    @classmethod
    def unnamed(cls) -> "LabFolder":
        """Also clears away such folders of crashed labs, which nobody would name to `mrc down`."""
        for old in map(cls, state_root().glob("run-" + "[0-9a-f]" * 8)):
            if old.pid_file.exists() and not old.is_running():
                old.remove()
        return cls.named(f"run-{secrets.token_hex(4)}")

    @property
    def spec(self) -> LabSpec:
        return LabSpec.model_validate_json((self.path / "lab.json").read_bytes())

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline.beside(self.path / "pipeline.json")

    @property
    def pid_file(self) -> Path:
        return self.path / "pid"

    @property
    def _lock_file(self) -> Path:
        return self.path / "mrc-lab.lock"  # Also what shows that the folder is a lab's.

    def socket(self, process: str) -> Path:
        return self.path / f"{process}.sock"

    def log(self, process: str) -> Path:
        return self.path / f"{process}.log"

    def last_words(self, process: str) -> str:
        try:
            return self.log(process).read_text(errors="replace").strip().splitlines()[-1]
        except (OSError, IndexError):
            return "it left no message"

    def claim(self) -> IO[bytes]:
        """Locks the folder. The lab is running for as long as any process holds the result open."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        if any(self.path.iterdir()) and not self._lock_file.exists():
            raise InputError(f"{self.path} holds files that are not a lab's; choose another --name")
        lock = self._lock_file.open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise InputError(
                f"a lab named {self.path.name} is up already; "
                "end it with `mrc down`, or choose another --name"
            ) from None
        for stale in self.path.iterdir():
            if stale != self._lock_file and not stale.is_dir():
                stale.unlink()
        return lock

    def describe(self, spec: LabSpec, pipeline: Pipeline) -> None:
        pipeline.copy_to(self.path / "pipeline.json")
        (self.path / "lab.json").write_text(spec.model_dump_json(by_alias=True))

    def is_running(self) -> bool:
        try:
            with self._lock_file.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except BlockingIOError:
            return True
        return False

    def refuse_if_composed(self, command: str) -> None:
        with suppress(OSError, ValueError):  # A lab that is starting has no description yet.
            if self.is_running() and self.spec.composed:
                raise InputError(
                    f"Docker Compose runs this lab; use `docker compose {command}`, outside it"
                )

    def remove(self) -> None:
        if self._lock_file.exists():
            shutil.rmtree(self.path, ignore_errors=True)


def state_root() -> Path:
    default = Path(tempfile.gettempdir(), f"mrc-lab-{os.geteuid()}")
    root = Path(os.environ.get("MRC_STATE_DIR") or default).absolute()
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the state folder {root}: {error.strerror}") from None
    if root.lstat().st_uid != os.geteuid() or root.stat().st_mode & stat.S_IWOTH:
        raise InputError(f"others can write to {root}; set MRC_STATE_DIR to a folder of your own")
    return root
