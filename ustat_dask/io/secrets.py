"""Keeping credentials out of names and messages."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, quote, unquote

_SHORTEST = 6
"""Shorter settings, such as a protocol's name, would blot out ordinary words."""
_PLAIN_OPTIONS = "endpoint_url", "region_name", "profile"
_CHAIN = re.compile(r"::(?=(?:[a-z][\w+.-]*::)*[a-z][\w+.-]*://)", re.IGNORECASE)
"""Between the links of fsspec's `zip::http://...`; not in an IPv6 address or a password."""


def public_name(url: str) -> str:
    return "::".join(map(_public_link, _CHAIN.split(url)))


def _public_link(link: str) -> str:
    scheme, mark, rest = link.partition("://")
    place, *query = re.split("[?#]", rest, maxsplit=1)
    host, slash, path = place.partition("/")
    if ":" not in host:
        return f"{scheme}{mark}{host.rpartition('@')[2]}{slash}{path}"
    # A secret key may hold a slash, which ends the host early; or a ? or #, which hides its end.
    return f"{scheme}{mark}{'***' if '@' in ''.join(query) else place.rpartition('@')[2]}"


def secrets_of(url: str, options: Mapping[str, object] | None) -> list[str]:
    """Whatever may be one, longest first. A chain keeps its inner URL among its options."""
    found = list(_texts(options))
    for link in _CHAIN.split("::".join([url, *(text for text in found if "://" in text)])):
        rest = link.partition("://")[2]
        query = rest.partition("?")[2]
        found += [query, query.partition("#")[0], *(value for _, value in parse_qsl(query))]
        for login in (rest[: at.start()] for at in re.finditer("@", rest)):
            found += [login, *login.split(":"), *re.split("[:/?#@]", login)]
    found += [spelt(text) for text in found for spelt in (quote, unquote)]
    kept = {text for text in found if len(text) >= _SHORTEST}
    return sorted(kept, key=len, reverse=True)


def cause(error: BaseException, secrets: list[str]) -> str:
    text = str(error) or type(error).__name__
    for secret in secrets:
        text = text.replace(secret, "***")
    return re.sub(r"(?<=://)[^\s/]*@", "***@", text)  # also a login that is too short for that


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from () if key in _PLAIN_OPTIONS else _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
