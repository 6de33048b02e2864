"""A report as Markdown, LaTeX, CSV or JSON."""

import re
import unicodedata
from collections.abc import Sequence

from birt_engine.common.text import slug
from birt_engine.studies.reports.records import to_csv, to_json
from birt_engine.studies.reports.rows import Report
from birt_engine.studies.reports.tables import Table, lay_out_all

_LATEX_SPELLINGS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # At a row's start [ and * would be read as options of \\, and ` forms ligatures.
    **{char: f"{{{char}}}" for char in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "–": "--",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
}
# pdfLaTeX stops at a character that it has no font for. XeLaTeX and LuaLaTeX can set it.
_ANY_CHARACTER = r"\providecommand{\anychar}[2]{\ifdefined\Umathchar#1\else{[U+#2]}\fi}"


def render(report: Report, table_format: str, measures: Sequence[str]) -> str:
    """CSV and JSON hold every metric, whatever the `measures`."""
    if table_format in ("csv", "json"):
        return {"csv": to_csv, "json": to_json}[table_format](report)
    tables = lay_out_all(report, measures)
    if table_format == "markdown":
        return _to_markdown(tables)
    name = slug(report.rows[0].example.sweep or report.rows[0].example.id)
    floats = (_latex_table(table, f"tab:{name}-{n}") for n, table in enumerate(tables, 1))
    return "\n".join([r"% Needs \usepackage{booktabs}.", *floats])


def _to_markdown(tables: Sequence[Table]) -> str:
    paragraphs = [
        part for table in tables for part in (_markdown_table(table), _markdown_text(table.caption))
    ]
    remarks = map(_markdown_text, [*tables[0].notes, *tables[0].warnings])
    return "\n\n".join([*paragraphs, *remarks]) + "\n"


def _markdown_table(table: Table) -> str:
    columns = []
    for index, texts in enumerate(zip(table.headings, *table.cells, strict=True)):
        heading, *cells = map(_markdown_text, texts)
        width = max(3, *map(len, [heading, *cells]))
        align = str.ljust if index < table.text_columns else str.rjust
        rule = align(":", width, "-")
        columns.append([align(text, width) for text in [heading, rule, *cells]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


def _latex_table(table: Table, label: str) -> str:
    """Each table floats to a place of its own, so each repeats the warnings."""
    columns = ("l" * table.text_columns).ljust(len(table.headings), "r")
    remarks = [_latex_text(remark) + r"\par" for remark in [*table.notes, *table.warnings]]
    body = [
        r"\centering\small\setlength{\tabcolsep}{3pt}",  # so that it fits an article's width
        rf"\caption{{{_latex_text(table.caption)}}}",
        rf"\label{{{label}}}\smallskip",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        _latex_line(table.headings),
        r"\midrule",
        *map(_latex_line, table.cells),
        r"\bottomrule",
        r"\end{tabular}",
        *([r"\par\smallskip\raggedright\footnotesize", *remarks] if remarks else []),
    ]
    if any(r"\anychar{" in text for text in body):
        body.insert(0, _ANY_CHARACTER)
    return "\n".join([r"\begin{table}", *body, r"\end{table}", ""])


def _latex_line(cells: list[str]) -> str:
    label, *figures = map(_latex_text, cells)
    signed = [re.sub(r"(?<!\S)-(?=\d)", "$-$", figure) for figure in figures]
    return " & ".join([label, *signed]) + r" \\"


def _latex_text(text: str) -> str:
    return "".join(map(_latex_character, text))


def _latex_character(char: str) -> str:
    if char in _LATEX_SPELLINGS:
        return _LATEX_SPELLINGS[char]
    is_accented_latin = ord(char) < 0x100 and unicodedata.normalize("NFD", char)[0].isascii()
    return char if is_accented_latin else rf"\anychar{{{char}}}{{{ord(char):04X}}}"
