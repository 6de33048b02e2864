"""Widgets that draw lines of text to fit their size, and repaint only when a line changes."""

from collections.abc import Callable, Sequence

from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style

Drawing = Callable[[Size], Sequence[Content]]


class Lines(ScrollView):
    """Renders only the lines in view."""

    def line_at(self, index: int) -> Content:
        raise NotImplementedError

    def style_at(self, index: int) -> Style:
        return self.visual_style

    def render_line(self, y: int) -> Strip:
        x, index = self.scroll_offset.x, self.scroll_offset.y + y
        style = self.style_at(index)
        strip = Strip(self.line_at(index).render_segments(style))
        return strip.crop_extend(x, x + self.size.width, style.rich_style)


class Sheet(Lines, can_focus=False):
    """Unlike a Static's, its updates do not lay the screen out again."""

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.lines: Sequence[Content] = []
        self._drawing: Drawing = lambda _: []

    @property
    def plain(self) -> str:
        return "\n".join(line.plain for line in self.lines)

    def show(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self.redraw()

    def show_fitted(self, drawing: Drawing) -> None:
        """The sheet becomes as high as what is drawn."""

        def draw(size: Size) -> Sequence[Content]:
            self.fit(max(1, len(lines := drawing(size))) + self.gutter.height)
            return lines

        self.show(draw)

    def fit(self, height: int) -> None:
        if height != self.outer_size.height:
            self.styles.height = height

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        if not (size := self.scrollable_content_region.size).width:
            return
        lines = self._drawing(size)
        if len(lines) == len(self.lines) and all(map(Content.is_same, lines, self.lines)):
            return
        self.lines = lines
        if self.can_focus:  # a new virtual size lays the screen out, and only a Page needs one
            width = max((line.cell_length for line in lines), default=0)
            self.virtual_size = Size(max(width, size.width), len(lines))
        self.refresh()

    def line_at(self, index: int) -> Content:
        return self.lines[index] if index < len(self.lines) else Content("")


class Page(Sheet, can_focus=True):
    """A sheet that scrolls."""
