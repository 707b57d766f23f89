"""Keeping credentials out of names and messages."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_SHORTEST = 6
"""Shorter settings, such as a protocol's name, would blot out ordinary words."""
_PLAIN_OPTIONS = "endpoint_url", "region_name", "profile"


def public_name(url: str) -> str:
    parts = urlsplit(url)
    # A secret key may hold a slash, which ends the host early.
    place = (parts.netloc + parts.path) if ":" in parts.netloc else parts.netloc
    rest = "" if ":" in parts.netloc else parts.path
    return f"{parts.scheme}://{place.rpartition('@')[2]}{rest}"


def secrets_of(url: str, options: Mapping[str, Any] | None) -> list[str]:
    """Whatever may be one, longest first."""
    login, query = url.partition("://")[2].rpartition("@")[0], urlsplit(url).query
    found = [login, *login.split(":"), query, *(v for _, v in parse_qsl(query)), *_texts(options)]
    found += map(unquote, list(found))
    return sorted({text for text in found if len(text) >= _SHORTEST}, key=len, reverse=True)


def cause(error: BaseException, secrets: list[str]) -> str:
    text = str(error) or type(error).__name__
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from () if key in _PLAIN_OPTIONS else _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
