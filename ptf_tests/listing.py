"""Prints every case as JSON, for `mrc ptf`.

Usage: python -m ptf_tests.listing FILE...
"""

import importlib.util
import inspect
import json
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from ptf_tests.case import Case


def cases_in(file: Path) -> Iterator[dict[str, object]]:
    try:
        names = runpy.run_path(str(file), run_name=file.stem)
    except SyntaxError as error:
        sys.exit(f"{error.filename}:{error.lineno}: {error.msg}")
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        sys.exit(f"{':'.join(map(str, [file, *lines[-1:]]))}: {error!r}")
    for name, case in names.items():
        if inspect.isclass(case) and case.__module__ == file.stem and hasattr(case, "runTest"):
            if not issubclass(case, Case):
                sys.exit(
                    f"{file}: {name} must subclass one of the suite's cases, such as SwitchCase"
                )
            yield {
                "name": name,
                "module": file.stem,
                "tags": [file.stem, *(tag for tag in case.tags if tag != file.stem)],
                "rule": " ".join((case.__doc__ or "").split()),
                "source": case.source,
            }


if __name__ == "__main__":
    files = list(map(Path, sys.argv[1:]))
    # PTF imports each file by its bare name, and lets it import those beside it.
    for number, file in enumerate(files):
        is_repeated = file.stem in (earlier.stem for earlier in files[:number])
        if is_repeated or not file.stem.isidentifier() or importlib.util.find_spec(file.stem):
            sys.exit(f"{file}: rename it; its name must be a module's, and no other module's")
    sys.path += dict.fromkeys(str(file.parent) for file in files)
    print("\n" + json.dumps([case for file in files for case in cases_in(file)]))
