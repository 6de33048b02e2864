"""One HTML page of sorted photos. It holds its own thumbnails, so the copies can be moved."""

import base64
import html
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO

from natsort import natsorted

from birt_engine.common.progress import Progress
from birt_engine.common.text import printable
from birt_engine.data.images.pictures import UnreadablePictureError, read_whole
from birt_engine.data.layouts.table import counted
from birt_engine.inference.sorting.sorted_photo import SortedPhoto

_SIDE = 160
_ORDER = ("groups", "doubtful", "classes", "known")
_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Sorted photos</title>
<style>
:root {{ color-scheme: light dark; font: 14px system-ui, sans-serif; }}
body {{ margin: 2em; }}
section {{ display: flex; flex-wrap: wrap; gap: 12px; content-visibility: auto; }}
figure {{ margin: 0; width: {_SIDE}px; overflow-wrap: anywhere; }}
img {{ width: {_SIDE}px; height: {_SIDE}px; object-fit: contain; background: #8882; }}
small {{ font-weight: normal; opacity: 0.7; }}
</style>
<h1>Sorted photos</h1>
<p>Each heading is a folder, and its photos that are most worth a look come first.
Move the photos into the right folders under <code>classes</code>, and teach that folder.</p>
"""


def contact_sheet(
    sections: Mapping[str, Sequence[tuple[str, SortedPhoto]]], progress: Progress
) -> Iterator[str]:
    """`sections` has each folder's photos, with the names of their copies."""
    done, total = 0, sum(map(len, sections.values()))
    yield _HEAD
    for folder in natsorted(sections, key=lambda name: (_ORDER.index(name.split("/")[0]), name)):
        yield f"<h2>{_text(folder)} <small>{counted(len(sections[folder]), 'photo')}</small></h2>\n"
        yield "<section>\n"
        for name, photo in sections[folder]:
            progress("Writing the contact sheet", done := done + 1, total)
            answer = f"{'unknown, nearest ' * bool(photo.unknown)}{photo.class_name}"
            yield (
                f'<figure title="{_text(photo.path)}">{_thumbnail(photo.path)}<figcaption>'
                f"{_text(answer)} {photo.probability:.0%}<br><small>{_text(name)}</small>"
                "</figcaption></figure>\n"
            )
        yield "</section>\n"


def _text(words: str) -> str:
    return html.escape(printable(words))


def _thumbnail(file: str) -> str:
    try:
        picture, jpeg = read_whole(file, _SIDE), BytesIO()
    except UnreadablePictureError:  # it has changed since it was sorted
        return ""
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(jpeg, "JPEG", quality=70)
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
