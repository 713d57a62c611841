"""The HTML report, and the summaries for a terminal and a notebook."""

from foxhunt.report.build import write_report

__all__ = ["write_report"]
