import pytest

from birt_engine.common.text import printable
from birt_engine.studies.reports.plot_style import plot_text


@pytest.mark.parametrize(
    ("name", "lines", "drawn"),
    [
        ("abcdefghijklmnop", 1, "abcdefg…"),
        ("ab cdefghijklmnop", 1, "ab cdef…"),
        ("ab cd efghijk lmnop qr", 2, "ab cd\nefghijk…"),
        ("abcdefghijklmnopqrs", 2, "abcdefgh\nijklmno…"),
        ("abcdefgh", 1, "abcdefgh"),
    ],
)
def test_a_long_name_keeps_its_beginning(name, lines, drawn):
    assert plot_text(name, 8, lines) == drawn


def test_a_name_cannot_reorder_its_line_but_keeps_its_joiners():
    assert printable("a\u202eb\u2067") == plot_text("a\u202eb\u2067", 40) == r"a\u202eb\u2067"
    assert printable("می\u200cروم 👩\u200d🔬") == "می\u200cروم 👩\u200d🔬"
