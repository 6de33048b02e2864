"""Who may ask: whoever has the token, or without one, the programs on this machine."""

from collections.abc import Mapping
from ipaddress import ip_address
from secrets import compare_digest
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException


def is_loopback(host: str) -> bool:
    """No name is looked up."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def check_access(headers: Mapping[str, str], token: str | None) -> None:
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
