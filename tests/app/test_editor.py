"""The presets screen."""

import pytest
from textual._xterm_parser import XTermParser
from textual.events import Key

from birt_engine import load_preset
from birt_engine.config import Draft, find_fields, list_presets, read_header
from birt_engine.config.presets.fields import preset_fields
from birt_tui.app import terminal_graphics
from birt_tui.app.presets.field_row import FieldRow
from tests.app.driving import save_preset, statuses, using
from tests.support import call


async def test_an_error_shows_at_its_field_and_blocks_start_until_mended():
    async with using() as user:
        await user.press("ctrl+f", "Find a setting")
        await user.type("α_t")
        await user.until(lambda: "noise.attention" not in user.screen_text)
        await user.sees("noise.label.probability")
        await user.press("enter", "probability α_t", "0.005 if left empty")
        await user.press("5", "× probability", "≤ 1, not 5", "1 problem", "1 unsaved")
        await user.press("ctrl+r")
        assert user.app.screen.query_one("#start").disabled
        assert statuses() == []
        await user.press("backspace . backspace 0 . 0 0 0 1", "● probability", "Unlikely to fire")
        assert not user.app.screen.query_one("#start").disabled


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("buffer", "memory.size"),
        ("buffer_size", "memory.size"),
        ("lr", "training.learning_rate"),
        ("base_lr", "training.learning_rate"),
        ("hidden_size", "model.width"),
        ("gamma", "consolidation.decay"),
    ],
)
def test_a_setting_is_found_by_the_words_of_papers_and_panels(words, key):
    assert find_fields(words)[0] == key
    assert f"did you mean {key}?" in call("presets", "check", "digits", f"--set={words}=1").stderr


def test_the_list_describes_presets_and_a_copy_claims_no_figures(monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    digits = next(file for file in list_presets() if file.name == "digits")
    description, measured = read_header(digits.path)
    copy = Draft.open(digits).save_as("mine")
    assert read_header(copy.path) == (description, "")
    listing = " ".join(call("presets", "list").stdout.split())
    assert f"digits {description} {measured}" in listing
    assert f"mine {description} birt on digits" in listing


async def test_a_narrow_plan_keeps_the_gates_names_beside_large_counts():
    async with using() as user:
        await user.set("training.epochs", "150")
        await user.sees("representation 1665")
        await user.set("training.epochs", "1500")
        await user.sees("representation  17k")


async def test_the_form_holds_every_field_and_opening_it_changes_nothing():
    async with using(size=(160, 48)) as user:
        form = user.app.screen.form
        for section in form.sections:
            await section.set_open(True)
        await user.open_preset("cifar100")
        await user.sees("100 classes, 5 tasks", "aquarium_fish")
        assert [row.field.key for row in form.query(FieldRow)] == list(preset_fields())
        assert form.draft.build() == load_preset("cifar100")
        await form.go_to("model.qkv_bias")
        await user.press("space")
        await form.go_to("memory.thumbnails")
        await user.press("enter end enter", "2 unsaved")
        assert form.draft.changes == {"model.qkv_bias": False, "memory.thumbnails": False}


async def test_edits_are_not_lost_without_a_question_and_saves_keep_comments():
    path = save_preset()
    async with using() as user:
        await user.set("seed", "7")
        await user.open_preset("tiny")
        await user.sees("Save digits?")
        await user.press("escape", "1 unsaved")
        await user.press("ctrl+q", "unsaved edits to digits")
        await user.press("escape ctrl+s", "digits-copy")
        await user.press("t i n y enter", "tiny is one of your presets")
        await user.press("2 enter", "Saved")
        assert load_preset("tiny2").seed == 7

        await user.open_preset("tiny")
        await user.until(lambda: user.app.draft.title == "tiny")
        await user.set("seed", "8")
        await user.press("ctrl+n", "Save tiny?")
        await user.press("s", "tiny-copy")
        await user.press("enter")
        await user.until(lambda: user.app.draft.title == "tiny-copy")
    assert load_preset("tiny").seed == load_preset("tiny-copy").seed == 8
    assert path.with_stem("tiny-copy").read_text().startswith("# My notes")


async def test_faulty_files_and_folders_are_explained(tmp_path):
    save_preset("garbled").write_text("seed = = 1")
    save_preset("[bold]x").write_text('method = "[/"\ntrainng.epochs = 2\n')
    save_preset("lost", {"data.dataset": "folder", "data.path": str(tmp_path / "nowhere")})
    async with using(size=(160, 48)) as user:
        await user.open_preset("garbled")
        await user.sees("not valid TOML")
        await user.open_preset("[bold]x")
        await user.sees("─ [bold]x ─", "2 problems", "training.epochs?", "not '[/'")
        await user.open_preset("lost")
        await user.until(lambda: "nowhere" in str(user.app.screen.plan.refusal))
        assert user.app.screen.query_one("#start").disabled


async def test_help_the_palette_the_mouse_and_the_remembered_theme():
    async with using() as user:
        await user.press("f1", "This screen", " ctrl+g  ", "Start a sweep", "Undo all")
        await user.press("end", "Fine-tuning, along the top")
        await user.press("escape f3 f1", " 1 to 7  ", "Show the panel")
        assert "Start a sweep" not in user.screen_text
        await user.press("escape", "No run is open")
        await user.pilot.click("TopBar", offset=(25, 0))
        await user.sees("No runs yet")
        await user.press("ctrl+p d a r k", "Light or dark")
        await user.until(lambda: "Filter by words" not in user.screen_text)
        await user.press("enter")
        await user.until(lambda: user.app.theme == "birt-light")
    async with using() as user:
        assert user.app.theme == "birt-light"


def test_a_terminals_late_answers_are_not_typed(monkeypatch):
    monkeypatch.setattr(XTermParser, "feed", XTermParser.feed)  # so that it is restored
    terminal_graphics._drop_late_answers()
    parser = XTermParser()
    arriving = ["\x1b[?62;4;22c", "?62;4cd", "\x1b_Gi=31;OK\x1b\\\x1b[6;20;10t", "?", "\x1b[A"]
    keys = [event.key for data in arriving for event in parser.feed(data)]
    assert keys == ["d", "question_mark", "up"]


async def test_keys_that_arrive_together_edit_in_their_order():
    async with using() as user:
        await user.set("training.epochs", "2")
        await user.press("ctrl+g", "With your edits: training.epochs=2")
        for key in ["e", "x", "backspace", "r", "down", "down", "down", "end", "ctrl+u", "7"]:
            user.app.post_message(Key(key, key if len(key) == 1 else None))
        await user.sees("digits, method=er, seed 7")


async def test_fields_with_no_effect_are_a_key_away():
    async with using(size=(160, 60)) as user:
        form = user.app.screen.form
        assert "model.stem_channels" in form.hidden
        await user.sees("▶ noise.label", "▶ memory", "about ", "A guess")
        await form.go_to("method")
        await user.press("enter end enter", "has no noise")
        assert not any(f"▶ {table}" in user.screen_text for table in ("noise", "memory", "lwf"))
        await user.press("ctrl+l", "skip_unreadable", "every setting")
        assert all(section.display for section in form.sections)
        await user.press("ctrl+l", "hidden")
        await user.set("memory.size", "77")
        await user.sees("● size", "no effect with these settings")
