"""report.html, from a run folder alone."""

from pathlib import Path

from foxhunt.core import progress
from foxhunt.core.errors import StoreError
from foxhunt.evidence.summary import Check, Summary
from foxhunt.report import forecasts, provenance, trading, training
from foxhunt.report.folder import read_health, read_summary
from foxhunt.report.headline import headline
from foxhunt.report.page import write_page


@progress.task("Writing the report")
def write_report(folder: Path | str) -> Path:
    """Build the report of a `run`, `predict` or `forecast` folder, with the sections that its files allow."""
    folder = Path(folder)
    summary = read_summary(folder)
    try:
        head = headline(summary)
        sections = [
            *(trading.sections(folder, summary) if head.verdict else []),
            forecasts.section(folder, summary),
            training.section(read_health(folder)),
            provenance.section(folder, summary),
        ]
    except KeyError as error:
        raise StoreError(f"The run in {folder} lacks {error}: it is damaged, or from another version.") from error
    title = f"{head.subject}: {head.verdict or 'forecast'}"
    return write_page(folder / "report.html", title, sections, "report.html", head=head, checks=_checks(summary))


def _checks(summary: Summary) -> list[Check]:
    """The verdict's checks. A reason from outside them, such as an overlap with the training rows, is a failed one."""
    checks = summary.get("checks", [])
    others = [text for text in summary.get("reasons", []) if all(text != check["text"] for check in checks)]
    return [*(Check(name="", passed=False, text=text) for text in others), *checks]
