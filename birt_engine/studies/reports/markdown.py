"""A report as GitHub-flavoured Markdown tables."""

import re
from collections.abc import Sequence

from birt_engine.studies.reports.sheet import Sheet


def to_markdown(sheets: Sequence[Sheet]) -> str:
    paragraphs = [part for sheet in sheets for part in (_table(sheet), _escape(sheet.caption))]
    remarks = map(_escape, [*sheets[0].notes, *sheets[0].warnings])
    return "\n\n".join([*paragraphs, *remarks]) + "\n"


def _table(sheet: Sheet) -> str:
    columns = []
    for index, texts in enumerate(zip(sheet.headings, *sheet.cells, strict=True)):
        heading, *cells = map(_escape, texts)
        width = max(3, *map(len, [heading, *cells]))
        align = str.ljust if index < sheet.text_columns else str.rjust
        rule = align(":", width, "-")
        columns.append([align(text, width) for text in [heading, rule, *cells]])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)
