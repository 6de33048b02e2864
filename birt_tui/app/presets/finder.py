"""Finding a setting in the command palette."""

from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider

from birt_engine.config import preset_fields
from birt_tui.app.presets.field_row import described
from birt_tui.app.presets.form import PresetForm


class SettingFinder(Provider):
    async def discover(self) -> Hits:
        go_to = self.screen.query_one(PresetForm).go_to
        for key, field in preset_fields().items():
            yield DiscoveryHit(key, partial(go_to, key), help=described(field))

    async def search(self, query: str) -> Hits:
        go_to, words = self.screen.query_one(PresetForm).go_to, query.lower().split()
        for index, (key, field) in enumerate(preset_fields().items()):
            if all(word in f"{key} {field.description}".lower() for word in words):
                score = sum(word in key for word in words) + (words == [key]) + 1 / (2 + index)
                yield Hit(score, key, partial(go_to, key), help=described(field))
