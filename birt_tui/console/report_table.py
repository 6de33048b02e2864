"""A report on the terminal."""

from collections.abc import Sequence

from rich.console import Group
from rich.table import Table

from birt_engine.studies.reports import Report, Sheet, default_measures, lay_out_all
from birt_tui.console.output import plain, show
from birt_tui.console.tables import table


def show_report(report: Report, measures: Sequence[str] = ()) -> None:
    sheets = lay_out_all(report, measures or default_measures(report.summaries))
    *parts, caption = (p for sheet in sheets for p in (_table(sheet), plain(sheet.caption, "dim")))
    notes = (plain(text, "dim") for text in sheets[0].notes)
    warnings = (plain(text, "yellow") for text in sheets[0].warnings)
    show(*parts, Group(caption, *notes, *warnings))


def _table(sheet: Sheet) -> Table:
    figures = table(sheet.headings, sheet.cells, text_columns=sheet.text_columns)
    # A narrow terminal then folds the labels and the headings, and never a figure.
    for index, column in enumerate(figures.columns):
        if index >= sheet.text_columns:
            texts = [*sheet.headings[index].split(), *(cells[index] for cells in sheet.cells)]
            column.width = max(map(len, texts), default=1)
    return figures
