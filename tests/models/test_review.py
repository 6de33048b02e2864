import pytest
import typer
from textual.geometry import Size

import birt_engine
from birt_engine.models import Review
from birt_tui.app.review.screen import ReviewScreen
from birt_tui.app.terminal_graphics import graphics
from tests.app.driving import using
from tests.photos import draw_photos

pytestmark = pytest.mark.usefixtures("forked_children")


@pytest.fixture
def inbox(tmp_path):
    return draw_photos(tmp_path / "[b]inbox", ["ant", "bee", "fox"], count=3, seed=5)


async def test_photos_are_labelled_and_taught_by_keyboard(shop, inbox, monkeypatch):
    opened = []
    monkeypatch.setattr(typer, "launch", lambda file, wait: opened.append(file) or 0)
    async with using(keys="") as user:
        await user.app.push_screen(ReviewScreen(shop))
        await user.press("f")
        await user.enter_path(inbox)
        await user.sees("[b]inbox", "9 to go", "like no class", "g marks 3 alike", "▄")
        await user.press("o t", "no answer to teach")
        assert "fox" in (await user.until(lambda: opened))[0]
        await user.press("e", "Where it sees the class", "yellow is most", "Nearest known photos")
        await user.press("escape", "9 to go")
        await user.press("g", "3 photos marked", "All 3 marked are")
        await user.press("n", "The class of 3 photos")
        await user.press("f o x", "a new class")
        await user.press("enter", "6 to go", "3 answers to teach", "5 fox")
        await user.press("s", "skipped")
        await user.press("space space 5", "3 to go", "5 answers")
        await user.press("u", "5 to go", "2 photos marked")
        await user.press("escape enter v", "4 answers", "Nearest known photos")
        assert len(Review(shop).untaught) == 4
        await user.press("t", "shop@2", "0 answers to teach", "1 of 5")
    assert len(birt_engine.list_images(shop, "fox")) == 3 + 5  # and its test photos


async def test_an_answered_photo_shows_the_probability_of_its_answer(shop, inbox):
    async with using(keys="") as user:
        await user.app.push_screen(screen := ReviewScreen(shop, inbox))
        await user.sees("9 to go")
        photos = screen.query_one("PhotoList")
        name, probability = [*photos.current.likeliest.items()][1]
        await user.press("2", "8 to go")
        row = photos.draw_row(photos.rows[0], 40).plain
        assert row.split() == ["✓", name, f"{probability:.0%}"]


async def test_real_pixels_fill_the_panes(shop, inbox, monkeypatch):
    from textual_image.widget import SixelImage

    monkeypatch.setattr(graphics, "cell", Size(4, 8))
    monkeypatch.setattr(graphics, "image_widget", SixelImage)
    async with using(keys="", size=(140, 30)) as user:
        await user.app.push_screen(screen := ReviewScreen(shop, inbox))
        await user.sees("9 to go", "Nearest known photos", "\x1bP")
        await user.settles()
        (picture,) = (pane := screen.query_one("PhotoPane")).children
        assert picture.image.size == (4 * pane.size.width, 8 * picture.size.height)
        assert pane.content_region.contains_region(picture.region)
        assert "▄" not in user.screen_text
