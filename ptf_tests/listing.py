"""Prints every case as JSON, for `mrc ptf`."""

import inspect
import json
import runpy
from pathlib import Path

from ptf_tests.case import Case

if __name__ == "__main__":
    cases = []
    for file in sorted(Path(__file__).with_name("cases").glob("*.py")):
        for name, case in runpy.run_path(str(file)).items():
            if inspect.isclass(case) and issubclass(case, Case) and hasattr(case, "runTest"):
                rule = " ".join((case.__doc__ or "").split())
                tags = [file.stem, *(tag for tag in case.tags if tag != file.stem)]
                cases.append(
                    {
                        "name": name,
                        "module": file.stem,
                        "tags": tags,
                        "rule": rule,
                        "source": case.source,
                    }
                )
    print(json.dumps(cases))
