"""One HTML page of sorted photos. It holds its own thumbnails, so the copies can be moved."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from xml.etree.ElementTree import Element

from natsort import natsorted

from birt_engine.common.page import element, gallery, html_page, picture
from birt_engine.common.progress import Progress
from birt_engine.common.text import counted
from birt_engine.data.images.pictures import UnreadablePictureError, read_whole
from birt_engine.inference.prediction import SortedPhoto

_SIDE = 160
_ORDER = ("groups", "doubtful", "classes", "known")
_INTRODUCTION = (
    "Each heading is a folder, and its photos that are most worth a look come first. Move the "
    "photos into the right folders under “classes”, and teach that folder."
)


def contact_sheet(
    sections: Mapping[str, Sequence[tuple[str, SortedPhoto]]], progress: Progress
) -> bytes:
    """`sections` has each folder's photos, with the names of their copies."""
    blocks, done, total = [element("p", _INTRODUCTION)], 0, sum(map(len, sections.values()))
    for folder in natsorted(sections, key=lambda name: (_ORDER.index(name.split("/")[0]), name)):
        figures = []
        for name, photo in sections[folder]:
            progress("Writing the contact sheet", done := done + 1, total)
            answer = f"unknown, nearest {photo.class_name}" if photo.unknown else photo.class_name
            figures.append(thumbnail(photo.path, f"{answer} {photo.probability:.0%} · {name}"))
        blocks += [element("h2", f"{folder}: {counted(len(figures), 'photo')}"), gallery(figures)]
    return html_page("Sorted photos", blocks)


def thumbnail(file: str, caption: str) -> Element:
    try:
        photo = read_whole(file, _SIDE)
    except UnreadablePictureError:
        return element("figure", element("figcaption", f"{caption} (the file has gone)"))
    photo.thumbnail((_SIDE, _SIDE))
    photo.save(jpeg := BytesIO(), "JPEG", quality=70)
    return picture(jpeg.getvalue(), caption, "jpeg")
