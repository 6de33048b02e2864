"""The list of built-in presets, and of the user's."""

from textual.content import Content

from birt_engine.config import PresetFile, list_presets
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import left, spread, text
from birt_tui.app.widgets.row_list import RowList


class PresetList(RowList[PresetFile]):
    BORDER_TITLE = "Presets"
    CLICKS_TO_CHOOSE = 1
    opened: PresetFile | None = None

    def reload(self, opened: PresetFile | None) -> None:
        files = list_presets()
        is_new = opened != self.opened and opened in files
        self.opened = opened
        self.set_rows(files, files.index(opened) if opened and is_new else None)

    def draw_row(self, row: PresetFile, width: int) -> Content:
        name = text(row.name, "bold $text-primary" if row == self.opened else "")
        if name.cell_length + len(row.owner) + 2 > width or (row.built_in and width < 24):
            return left(name, width)
        return spread(name, text(row.owner, MUTED), width - 1)
