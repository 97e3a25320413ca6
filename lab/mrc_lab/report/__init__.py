"""One run as one self-contained HTML file."""

from mrc_lab.report.run_page import render_report, scenario_text

__all__ = ["render_report", "scenario_text"]
