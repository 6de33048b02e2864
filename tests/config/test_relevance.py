"""A key that the editor hides must truly change nothing."""

import pytest

import birt_engine
from birt_engine.config.presets.fields import preset_fields, settings_of
from birt_engine.config.presets.relevance import idle_keys
from birt_engine.methods.registry import built_in_methods
from tests.support import tiny_preset

SHORT = {"data.tasks": 2, "data.train_per_class": 5}


def another_value(field, value):
    if field.kind == "boolean":
        return not value
    if field.kind == "choice":
        return next(choice for choice in field.choices if choice != value)
    if field.kind == "number":
        return 1.2 if field.key == "augment.crop_ratio" else (value or 0.2) / 2
    return 2 * (value or 1) if field.kind == "integer" else value


@pytest.mark.parametrize("method", built_in_methods())
def test_idle_keys_leave_the_weights_as_they_are(method):
    preset = tiny_preset(SHORT | {"method": method})
    values, fields = settings_of(preset), preset_fields()
    # These are refused where they would be idle.
    idle = [key for key in idle_keys(values) if not key.startswith(("augment.replay_", "data."))]
    changed = {
        key: another_value(fields[key], values[key]) for key in idle if fields[key].kind != "mixed"
    }
    changed |= {"augment.crop_scale": 0.5} if "augment.crop_scale" in idle else {}
    assert len(changed) > 3
    assert ("memory.size" in idle) == (not preset.has_memory)
    summaries = map(birt_engine.train, [preset, tiny_preset(SHORT | {"method": method} | changed)])
    (weights,) = {summary.weights_sha256 for summary in summaries}
    assert weights
