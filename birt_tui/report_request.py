"""What `birt-tui report` is asked for. The app's export makes the same request."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from birt_engine.studies import reports

FIGURE_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class ReportRequest:
    references: Sequence[str]
    by_seeds: bool = True  # otherwise each run has its own row, as in `runs compare`
    metrics: str | None = None
    against: str | None = None
    labels: Sequence[str] = ()
    each_seed: bool = False
    figures: Sequence[str] = ()

    def build(self) -> tuple["reports.Report", list[str]]:
        """The report, and the measures that its tables show."""
        make = reports.report_by_settings if self.by_seeds else reports.report_by_run
        report = make(reports.select(self.references), self.labels)
        report.each_seed = self.each_seed
        if self.against is not None:
            report.reference = reports.find_row(report, self.against)
        if self.metrics is None:
            return report, reports.default_measures(report.summaries)
        return report, reports.parse_measures(self.metrics, report.summaries)

    def write(self, folder: Path, report: "reports.Report", measures: list[str]) -> list[str]:
        formats = self.figures or FIGURE_FORMATS
        return reports.write_report(folder, report, measures, formats, self._command(folder))

    def _command(self, folder: Path) -> str:
        """The page is for sharing, so it does not tell where the user's folder lies."""
        options = [
            ("--metrics", self.metrics),
            ("--against", self.against),
            *(("--label", label) for label in self.labels),
            *(("--figures", each) for each in self.figures),
            ("--out", folder.name if folder.is_absolute() else str(folder)),
        ]
        return shlex.join(
            [
                "birt-tui",
                *(["report"] if self.by_seeds else ["runs", "compare"]),
                *self.references,
                *(["--each-seed"] if self.each_seed else []),
                *(word for name, value in options if value for word in (name, value)),
            ]
        )
