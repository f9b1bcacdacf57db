"""The report of an import, while it is being written."""

from app.text.clean import clean_text
from app.transfer.records import SkippedItems
from app.transfer.schemas import ImportReport, Problem

_MOST_PROBLEMS, _MOST_WARNINGS = 1000, 100


class Reporter:
    """Adds problems, skipped items and warnings to a report, and keeps its lists short."""

    def __init__(self, dry_run: bool) -> None:
        self.report = ImportReport(dry_run=dry_run)

    def fail(self, file: str, position: str, message: str) -> None:
        self.report.failed += 1
        if len(self.report.problems) < _MOST_PROBLEMS:
            self.report.problems.append(
                Problem(file=clean_text(file), position=clean_text(position), message=clean_text(message))
            )

    def skip(self, skipped: SkippedItems) -> None:
        if skipped.total:
            self.report.skipped[skipped.reason] = self.report.skipped.get(skipped.reason, 0) + skipped.total

    def warn(self, warning: str) -> None:
        warnings = self.report.warnings
        if len(warnings) <= _MOST_WARNINGS:
            warnings.append(clean_text(warning) if len(warnings) < _MOST_WARNINGS else "and more warnings")

    def add_format(self, name: str) -> None:
        if name not in self.report.formats:
            self.report.formats.append(name)
        self.report.format = self.report.formats[0]
