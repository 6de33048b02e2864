"""A report in a chosen format, and writing files into a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.files import replacing
from birt_engine.studies.reports.latex import to_latex
from birt_engine.studies.reports.markdown import to_markdown
from birt_engine.studies.reports.records import to_csv, to_json
from birt_engine.studies.reports.rows import Report
from birt_engine.studies.reports.sheet import lay_out_all

TABLE_FILES = {
    "markdown": "table.md",
    "csv": "table.csv",
    "latex": "table.tex",
    "json": "table.json",
}


def render(report: Report, table_format: str, measures: Sequence[str]) -> str:
    """CSV and JSON hold every metric, whatever the `measures`."""
    if table_format in ("csv", "json"):
        return {"csv": to_csv, "json": to_json}[table_format](report)
    sheets = lay_out_all(report, measures)
    return {"markdown": to_markdown, "latex": to_latex}[table_format](sheets)


def report_files(
    report: Report, measures: Sequence[str], figure_formats: Sequence[str]
) -> dict[str, bytes]:
    from birt_engine.studies.reports.figures import (
        draw_figures,  # matplotlib takes a second to import
    )

    tables = {name: render(report, kind, measures).encode() for kind, name in TABLE_FILES.items()}
    return tables | draw_figures(report, measures, figure_formats)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, contents in files.items():
        try:
            with replacing(folder / name) as file:
                file.write(contents)
        except OSError as error:
            message = f"{error.strerror}. Choose another folder."
            raise InputError(f"Cannot write {folder / name}", message) from error
