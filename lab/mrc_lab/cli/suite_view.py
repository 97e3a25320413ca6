"""The conformance suite's cases and verdicts, laid out for reading."""

import textwrap

from mrc_lab.cli import output
from mrc_lab.conformance.catalog import Case
from mrc_lab.conformance.suite import Request, run_suite
from mrc_lab.conformance.verdicts import Report, Verdict

_LABELS = {
    "passed": "ok",
    "failed": "FAILED",
    "error": "ERROR",
    "skipped": "skipped",
    "xfailed": "xfail",
}


def print_cases(cases: list[Case], as_json: bool) -> None:
    if as_json:
        output.print_json([case._asdict() for case in cases])
        return
    for case in cases:
        print(f"{case.name}  [{', '.join(case.tags)}]\n{_rule(case)}")


def run_and_report(request: Request, as_json: bool) -> bool:
    def on_verdict(verdict: Verdict) -> None:
        reason = (
            verdict.detail.partition("\n")[0] if verdict.outcome in ("skipped", "xfailed") else ""
        )
        line = f"{_LABELS[verdict.outcome]:<8}{verdict.case.name}" + (
            f": {output.printable(reason)}" if reason else ""
        )
        if as_json:
            output.notice(line)
        else:
            print(line, flush=True)

    report = run_suite(request, output.announce, on_verdict)
    if as_json:
        cases = [vars(verdict) | {"case": verdict.case.name} for verdict in report.verdicts]
        output.print_json(
            {"ok": report.ok, **report.about, "counts": report.counts, "cases": cases}
        )
    else:
        _print_ending(report)
    return report.ok


def _print_ending(report: Report) -> None:
    for verdict in report.verdicts:
        if verdict.is_bad:
            case = verdict.case
            print(f"\n{_LABELS[verdict.outcome]} {case.name}\n{_rule(case)}\n")
            print(textwrap.indent(verdict.detail, "    "))
            if verdict.capture:
                print(f"\n    Capture: {verdict.capture}")
    counts = report.counts
    print("\n" + ", ".join(f"{name} {value[:16]}" for name, value in report.about.items()))
    expected = f", {counts['xfailed']} failed as expected" if counts["xfailed"] else ""
    print(
        f"{counts['passed']} passed, {counts['failed'] + counts['error']} failed, "
        f"{counts['skipped']} skipped{expected}"
    )
    if report.proved_nothing:
        print("No case of the switch passed, so the run fails.")


def _rule(case: Case) -> str:
    paragraphs = (textwrap.fill(text, 96) for text in (case.rule, f"Source: {case.source}"))
    return textwrap.indent("\n".join(paragraphs), "    ")
