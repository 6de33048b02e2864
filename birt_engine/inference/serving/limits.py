"""Who may ask the server, and how much of its memory and time a request may take."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from ipaddress import ip_address
from secrets import compare_digest
from urllib.parse import urlsplit

from PIL import Image
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from birt_engine.data.images.formats import picture_formats

MOST_BODY_BYTES = 32_000_000
MOST_BODY_SECONDS = 30.0
MOST_PIXELS = 65_000_000
MOST_IMAGES = 32  # in one request
MOST_REQUESTS = 64  # that are arriving, waiting or being answered
LARGE_PIXELS = 4_000_000  # in a request, above which decoding takes long and much memory
MOST_LARGE_REQUESTS = 32
_JPEG_FRACTION = 4  # of its pixels, a large JPEG is decoded at most to this fraction


def is_loopback(host: str) -> bool:
    """No name is looked up."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def check_access(headers: Mapping[str, str], token: str | None) -> None:
    """Whoever has the token may ask, or without one, the programs on this machine."""
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(given.encode(), token.encode()):
            message = "Send the server's token in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return
    # A web page can make a browser on this machine send requests, but these headers then name it.
    address = "//" + headers.get("host", "localhost")
    if not (_is_local(address) and _is_local(headers.get("origin", address))):
        message = "Without a token, the server answers only as localhost, and to no other site."
        raise HTTPException(403, message)


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


class RequestQueue:
    """Counts the requests that hold memory. Only the event loop uses it."""

    def __init__(self, most: int, of_what: str) -> None:
        self._length, self._most, self._of_what = 0, most, of_what

    @contextmanager
    def place(self) -> Iterator[None]:
        if self._length >= self._most:
            message = f"The queue of {self._most} {self._of_what} is full. Try again shortly."
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._length += 1
        try:
            yield
        finally:
            self._length -= 1


async def read_body(request: Request) -> bytes:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "The body is compressed. Send it as it is.")
    _check_length(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(MOST_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_length(len(body))
    except (TimeoutError, ClientDisconnect):
        message = f"The body did not arrive within {MOST_BODY_SECONDS:g} seconds."
        raise HTTPException(408, message, {"Connection": "close"}) from None
    return bytes(body)


def _check_length(length: int) -> None:
    if length > MOST_BODY_BYTES:
        message = f"The body is over {MOST_BODY_BYTES / 1e6:g} MB. Send a smaller file."
        raise HTTPException(413, message)


def open_header(image: bytes) -> Image.Image:
    """The picture's format and size, without decoding it."""
    return Image.open(BytesIO(image), formats=sorted(set(picture_formats().values())))


def checked_pixels(image: bytes) -> int:
    """About how many pixels decoding it takes. A picture that is past the limit is refused."""
    try:
        header = open_header(image)
        if (pixels := header.width * header.height) <= MOST_PIXELS:
            return pixels // _JPEG_FRACTION if header.format in ("JPEG", "MPO") else pixels
    except Image.DecompressionBombError:
        pass
    except Exception:  # decoding says what is wrong with a damaged file
        return 0
    message = f"The picture is over {MOST_PIXELS / 1e6:g} megapixels. Make it smaller."
    raise HTTPException(413, message)
