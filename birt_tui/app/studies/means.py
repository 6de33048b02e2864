"""A report's table of means and spreads, in as many columns as have room."""

from textual.content import Content
from textual.geometry import Size

from birt_engine.studies.reports import Sheet as Table
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import BLANK, left, line, paragraphs, right, text, widest, wrapped

MEASURES = (
    "last_accuracy",
    "average_accuracy",
    "forgetting",
    "last_accuracy_before_finetune",
    "backward_transfer",
    "task_incremental_accuracy",
)
FIXED_COLUMNS = 2  # the label, and the count of seeds
_GAP = 2


def draw_means(table: Table, skipped: int, size: Size) -> list[Content]:
    """The first `skipped` measures give way to later ones."""
    rows = [table.headings, *table.cells]
    widths = [widest(column) + _GAP for column in zip(*rows, strict=True)]
    label_width = min(widths[0], size.width * 2 // 5)
    room, shown = size.width - label_width - widths[1] - 2, [1]
    for column in range(FIXED_COLUMNS + skipped, len(widths)):
        if (room := room - widths[column]) < 0:
            break
        shown.append(column)
    label_width = min(widths[0], size.width - 2 - sum(widths[column] for column in shown))
    lines = []
    for row in rows:
        first, *others = wrapped(row[0], label_width, indent=2)
        cells = (right(text(row[c], "bold" * (c == FIXED_COLUMNS)), widths[c]) for c in shown)
        lines += [line(left(first, label_width), *cells), *others]
    more = " →" * (shown[-1] < len(widths) - 1)
    lines[0] = text(lines[0].plain + more, f"bold {MUTED}")
    lines += [BLANK, *paragraphs("\n".join([table.caption, *table.notes]), size.width, MUTED)]
    return lines + paragraphs("\n".join(table.warnings), size.width, WARNING)
