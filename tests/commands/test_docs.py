import re
from pathlib import Path

import pytest

from tests.support import call

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_preset_reference_is_current():
    page = (ROOT / "docs" / "preset-reference.md").read_text(encoding="utf-8")
    assert page == call("presets", "reference").stdout, "Run make docs."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
