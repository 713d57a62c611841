"""A run's summary for a notebook."""

from foxhunt.report.headline import Summary, headline
from foxhunt.report.page import templates


def summary_html(summary: Summary) -> str:
    """A fragment with no script and no style sheet, which suits a light or a dark theme."""
    return templates().get_template("notebook.html").render(head=headline(summary))
