"""Which files are images, by their endings."""

from contextlib import suppress
from functools import cache

from PIL import Image

HEIC_ENDINGS = frozenset({".heic", ".heics", ".heif", ".heifs", ".hif"})
# Pillow knows these, but needs another program to read them.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_CAMERA_RAW = ".arw .cr2 .cr3 .dng .nef .orf .pef .raf .raw .rw2"
_SPECIALIST = ".avif .dcm .dicom .eps .exr .hdr .jxl .mha .nii .nrrd .pdf .svg .svs .xcf"
_OTHER_PICTURES = HEIC_ENDINGS | {*_CAMERA_RAW.split(), *_SPECIALIST.split()}


@cache
def picture_formats() -> dict[str, str]:
    """Pillow's format for each file ending that it reads."""
    with suppress(ImportError):  # the `heic` extra
        from pillow_heif import register_heif_opener

        register_heif_opener()
    endings = Image.registered_extensions()
    return {e: name for e, name in endings.items() if name in Image.OPEN.keys() - _NOT_PICTURES}


def ending(path: str) -> str:
    return path[path.rfind(".") :].lower()


def is_picture(path: str) -> bool:
    return ending(path) in picture_formats()


def is_unread_picture(path: str) -> bool:
    """An image, but of a format that cannot be decoded here."""
    return ending(path) in _OTHER_PICTURES and not is_picture(path)
