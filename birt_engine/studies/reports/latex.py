"""A report as LaTeX tables, which need only the booktabs package."""

import re
import unicodedata
from collections.abc import Sequence

from birt_engine.studies.reports.sheet import Sheet

_SPELLINGS = {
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


def to_latex(sheets: Sequence[Sheet]) -> str:
    return "\n".join([r"% Needs \usepackage{booktabs}.", *map(_table, sheets)])


def _table(sheet: Sheet) -> str:
    """Each table floats to a place of its own, so each repeats the warnings."""
    columns = ("l" * sheet.text_columns).ljust(len(sheet.headings), "r")
    remarks = [_escape(remark) + r"\par" for remark in [*sheet.notes, *sheet.warnings]]
    body = [
        r"\centering\small\setlength{\tabcolsep}{3pt}",  # so that it fits an article's width
        rf"\caption{{{_escape(sheet.caption)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        _line(sheet.headings),
        r"\midrule",
        *map(_line, sheet.cells),
        r"\bottomrule",
        r"\end{tabular}",
        *([r"\par\smallskip\raggedright\footnotesize", *remarks] if remarks else []),
    ]
    if any(r"\anychar{" in text for text in body):
        body.insert(0, _ANY_CHARACTER)
    return "\n".join([r"\begin{table}", *body, r"\end{table}", ""])


def _line(cells: list[str]) -> str:
    label, *figures = map(_escape, cells)
    signed = [re.sub(r"(?<!\S)-(?=\d)", "$-$", figure) for figure in figures]
    return " & ".join([label, *signed]) + r" \\"


def _escape(text: str) -> str:
    return "".join(map(_spell, text))


def _spell(char: str) -> str:
    if char in _SPELLINGS:
        return _SPELLINGS[char]
    is_accented_latin = ord(char) < 0x100 and unicodedata.normalize("NFD", char)[0].isascii()
    return char if is_accented_latin else rf"\anychar{{{char}}}{{{ord(char):04X}}}"
