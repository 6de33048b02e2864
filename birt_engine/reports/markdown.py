"""A report as a GitHub-flavoured Markdown table."""

import re

from birt_engine.reports.sheet import Sheet


def to_markdown(sheet: Sheet) -> str:
    lines = [[_escape(cell) for cell in cells] for cells in [sheet.headings, *sheet.cells]]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, [":".ljust(widths[0], "-"), *(":".rjust(width, "-") for width in widths[1:])])
    table = [
        f"| {' | '.join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])} |"
        for label, *figures in lines
    ]
    paragraphs = map(_escape, [sheet.caption, *sheet.notes, *sheet.warnings])
    return "\n\n".join(["\n".join(table), *paragraphs]) + "\n"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)
