"""One HTML page that needs no network: its style and its pictures are in the file.

A page is a tree of elements and never joined text, so users' names cannot become markup.
"""

import base64
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

from birt_engine.common.text import printable

PAGE_FILE = "report.html"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; font-size: 1.2rem }
figure { margin: 1.2rem 0; overflow-x: auto; break-inside: avoid }
figcaption { margin-top: .4rem; font-size: .875rem; color: #566173 }
img { max-width: 100% }
table { border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums }
th { border-bottom: 1px solid }
th, td { padding: .25rem .7rem; text-align: left; min-width: 6rem }
.number { text-align: right; white-space: nowrap; min-width: 0 }
tbody tr:hover { background: #f1f4f8 }
pre { background: #f1f4f8; padding: .8rem; white-space: pre-wrap }
.warning { border-left: 4px solid #c77700; background: #fff6e6; padding: .4rem .8rem }
.gallery { display: flex; flex-wrap: wrap; gap: 1rem }
.gallery figure { margin: 0; width: 9rem }
"""


def element(tag: str, *contents: str | Element, **attributes: str) -> Element:
    """Text comes before child elements. Write `class_` for the attribute `class`."""
    node = Element(tag, {name.rstrip("_"): printable(v) for name, v in attributes.items() if v})
    node.text = "".join(printable(part) for part in contents if isinstance(part, str))
    node.extend(part for part in contents if isinstance(part, Element))
    return node


def warning(text: str) -> Element:
    return element("p", text, class_="warning")


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "", text_columns: int = 1
) -> Element:
    """The columns after the first `text_columns` hold numbers, and are aligned right."""

    def line(tag: str, texts: Sequence[str]) -> Element:
        cells = (
            element(tag, text, class_="" if column < text_columns else "number")
            for column, text in enumerate(texts)
        )
        return element("tr", *cells)

    head = element("thead", line("th", headings))
    body = element("tbody", *(line("td", row) for row in rows))
    return element("figure", element("table", head, body), element("figcaption", caption))


def picture(
    contents: bytes, caption: str, image_format: str = "png", width: int | None = None
) -> Element:
    """`width` is in CSS pixels, for a picture that is drawn finer than the screen."""
    source = f"data:image/{image_format};base64,{base64.b64encode(contents).decode()}"
    image = element("img", src=source, width=str(width or ""))
    image.set("alt", "")  # the caption follows
    return element("figure", image, element("figcaption", caption))


def gallery(pictures: Iterable[Element]) -> Element:
    """Small pictures, side by side."""
    return element("div", *pictures, class_="gallery")


def html_page(title: str, blocks: Iterable[Element], command: str = "") -> bytes:
    """The page ends with the `command` that makes it again."""
    style = Element("style")
    style.text = _STYLE
    head = element(
        "head",
        element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", title),
        style,
    )
    body = element("body", element("h1", title), *blocks)
    if command:
        body.extend([element("h2", "The command that made this page"), element("pre", command)])
    page = tostring(element("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!doctype html>\n{page}\n".encode()
