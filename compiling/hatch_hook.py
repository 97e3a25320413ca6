"""Compiles as the package is built. If that cannot be done, it installs as plain Python."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompilingHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from compiling.build import BuildError, build

        try:
            files = build(Path(self.root))
        except (BuildError, OSError) as error:
            self.app.display_warning(f"mrc-lab will run uncompiled, and slower: {error}")
            return
        if version != "editable":
            inside = (file.relative_to(self.root) for file in files)
            build_data["artifacts"] += [f"/{file.as_posix()}" for file in inside]
            build_data.update(pure_python=False, infer_tag=True)
