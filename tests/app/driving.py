"""Driving the app with keys, and reading what it shows."""

import asyncio
from contextlib import asynccontextmanager

import birt_engine
from birt_engine.common.paths import presets_folder
from birt_engine.config.presets.toml_text import to_toml
from birt_engine.runs.folder import Run
from birt_tui.app.main import BirtApp
from tests.support import tiny_preset

ENDLESS = {"training.epochs": 100_000}
_PATIENCE_SECONDS = 90


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen_text(self):
        strips = self.app.screen._compositor.render_strips()
        return "\n".join(strip.text for strip in strips)

    async def until(self, condition):
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while not (outcome := condition()):
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise AssertionError(f"It never happened. The screen:\n{self.screen_text}") from None
        return outcome

    async def sees(self, *phrases):
        await self.until(lambda: all(map(self.screen_text.__contains__, phrases)))

    async def settles(self):
        """Until nothing is being read or drawn."""
        await self.pilot.pause()
        await self.until(lambda: not any(w.is_running for w in self.app.workers))
        await self.pilot.pause()

    async def press(self, keys, *then_sees):
        await self.pilot.press(*keys.split())
        await self.sees(*then_sees)

    async def type(self, words):
        await self.pilot.press(*words)

    async def set(self, key, value):
        """Type over a setting."""
        await self.app.screen.form.go_to(key)
        await self.pilot.pause()
        await self.pilot.press("ctrl+shift+a", *value)

    async def enter_path(self, path):
        await self.sees("tab completes")
        await self.enter(str(path))

    async def enter(self, words):
        """Fill in the field of a dialog that is open, or about to open."""
        field = await self.until(
            lambda: self.app.screen.is_modal and self.app.screen.query("Input")
        )
        field.first().value = words
        await self.pilot.pause()
        await self.pilot.press("enter")

    async def open_preset(self, name):
        library = self.app.screen.query_one("#library")
        library.move_to([file.name for file in library.rows].index(name))
        await self.press("escape enter")

    async def trained(self):
        await self.until(lambda: not self.app.queue.runs)


@asynccontextmanager
async def using(start=None, watch=None, size=(80, 24), keys="f2"):
    app = BirtApp(Run.create(start) if start else None, watch)
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(pilot)
        await user.sees("f2 Presets")
        if keys and not (start or watch):
            await user.press(keys)
            await pilot.pause()
        yield user


def save_preset(name="tiny", overrides=None):
    path = presets_folder() / f"{name}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("# My notes\n" + to_toml(tiny_preset({"name": name} | (overrides or {}))))
    return path


def trained_run(overrides=None):
    return birt_engine.open_run(birt_engine.train(tiny_preset(overrides)).id)


def statuses():
    """Oldest first."""
    return [summary.status for summary in reversed(birt_engine.list_runs())]
