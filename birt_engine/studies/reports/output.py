"""Writes a report into a folder: its tables, its figures, and one page that shows them all."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from birt_engine.common import page
from birt_engine.common.outputs import write_files
from birt_engine.config.presets.toml_text import describe_settings
from birt_engine.studies.reports.formats import render
from birt_engine.studies.reports.labels import shared_settings
from birt_engine.studies.reports.measures import meaning
from birt_engine.studies.reports.rows import Report
from birt_engine.studies.reports.tables import lay_out_all

if TYPE_CHECKING:
    from birt_engine.studies.reports.figures import DrawnFigure

_TABLE_FILES = {
    "markdown": "table.md",
    "csv": "table.csv",
    "latex": "table.tex",
    "json": "table.json",
}


def write_report(
    folder: Path,
    report: Report,
    measures: Sequence[str],
    figure_formats: Sequence[str],
    command: str = "",
) -> list[str]:
    """Returns the names of the files."""
    from birt_engine.studies.reports.figures import draw_figures  # matplotlib is slow to import

    figures = draw_figures(report, measures, {"png", *figure_formats})
    files = {name: render(report, kind, measures).encode() for kind, name in _TABLE_FILES.items()}
    files |= {
        f"{each.name}.{kind}": each.files[kind] for each in figures for kind in figure_formats
    }
    sweeps = dict.fromkeys(row.example.sweep or row.example.name for row in report.rows)
    blocks = _page_blocks(report, measures, figures)
    files[page.PAGE_FILE] = page.html_page(", ".join(sweeps), blocks, command)
    write_files(folder, files)
    return list(files)


def _page_blocks(
    report: Report, measures: Sequence[str], figures: Sequence["DrawnFigure"]
) -> Iterator[Element]:
    tables = lay_out_all(report, measures)
    yield from map(page.warning, tables[0].warnings)
    yield page.element("h2", "Results")
    for table in tables:
        yield page.table(table.headings, table.cells, table.caption, table.text_columns)
    yield page.element("p", " ".join([*(f"{meaning(key)}." for key in measures), *tables[0].notes]))
    if figures:
        yield page.element("h2", "Figures")
        yield from (page.picture(f.files["png"], f.caption, width=f.width) for f in figures)
    yield page.element("h2", "Runs")
    rows = [
        [
            row.title,
            ", ".join(f"{s.id} (seed {s.preset.seed})" for s in row.summaries),
            describe_settings(row.settings),
        ]
        for row in report.rows
    ]
    yield page.table(["Experiment", "Runs", "Settings that differ"], rows, text_columns=3)
    shared = describe_settings(shared_settings(report.rows))
    yield page.element("p", f"All runs share these settings, beside the defaults: {shared}.")
