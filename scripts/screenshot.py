"""Remake the README's screenshot: `python scripts/screenshot.py`.

It trains the built-in digits preset in the app, and takes the picture in the last task. It needs
`rsvg-convert` and the Fira Code font.
"""

import asyncio
import html
import os
import re
import subprocess
import tempfile
from pathlib import Path

from rich.cells import cell_len

from birt_engine import load_preset
from birt_engine.runs.folder import Run
from birt_tui.app.main import BirtApp
from birt_tui.app.runs.screen import RunScreen

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "app.png"
TERMINAL_SIZE = (132, 40)
_CELL_PIXELS = 12.2
_TEXT = re.compile(
    r'<text (class="[^"]+") x="([\d.]+)" (y="[\d.]+") textLength[^>]*>([^<]*)</text>'
)


def to_png(svg: str, path: Path, zoom: float = 1.0) -> None:
    """rsvg-convert ignores textLength, so each character is put in its own cell."""

    def place(match: re.Match[str]) -> str:
        style, x, y, run = match.groups()
        characters = html.unescape(run)
        return "".join(
            f'<text {style} x="{float(x) + _CELL_PIXELS * cell_len(characters[:n]):.1f}" {y}>'
            f"{html.escape(character)}</text>"
            for n, character in enumerate(characters)
            if not character.isspace()
        )

    command = ["rsvg-convert", "--zoom", str(zoom), "--output", str(path)]
    subprocess.run(command, input=_TEXT.sub(place, svg).encode(), check=True)


async def photograph() -> str:
    run = Run.create(load_preset("digits"))
    app = BirtApp(run)
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        while (summary := run.summary()).progress < 0.9:
            if summary.cause:
                raise SystemExit(summary.cause)
            await asyncio.sleep(0.05)
        screen = app.screen
        assert isinstance(screen, RunScreen)
        screen.tick()
        await screen.action_panel("overview")
        await pilot.pause()
        picture = app.export_screenshot()
        app.queue.stop([run])  # or it would go on without the app
        return picture


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["BIRT_TUI_HOME"] = home
        to_png(asyncio.run(photograph()), PICTURE)
    print(f"Wrote {PICTURE}")
