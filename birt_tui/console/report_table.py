"""A report on the terminal."""

from collections.abc import Sequence

import rich.table
from rich.console import Group

from birt_engine.studies.reports import Report, Table, default_measures, lay_out_all
from birt_tui.console.output import plain, show
from birt_tui.console.tables import table


def show_report(report: Report, measures: Sequence[str] = ()) -> None:
    tables = lay_out_all(report, measures or default_measures(report.summaries))
    *parts, caption = (
        p for laid_out in tables for p in (_table(laid_out), plain(laid_out.caption, "dim"))
    )
    notes = (plain(text, "dim") for text in tables[0].notes)
    warnings = (plain(text, "yellow") for text in tables[0].warnings)
    show(*parts, Group(caption, *notes, *warnings))


def _table(laid_out: Table) -> rich.table.Table:
    figures = table(laid_out.headings, laid_out.cells, text_columns=laid_out.text_columns)
    # A narrow terminal then folds the labels and the headings, and never a figure.
    for index, column in enumerate(figures.columns):
        if index >= laid_out.text_columns:
            texts = [*laid_out.headings[index].split(), *(cells[index] for cells in laid_out.cells)]
            column.width = max(map(len, texts), default=1)
    return figures
