"""Names and labels as people type them."""

import unicodedata
from collections.abc import Collection, Hashable

from .._utils.errors import NoSuchColumn
from .._utils.messages import listed


def letters(label: str) -> str:
    """What two spellings of one label share."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" .")


def matching(wanted: str, held: Collection[Hashable], source: str, noun: str) -> str:
    """The name itself if it is held, or else the only one that is spelt alike."""
    if wanted in held:
        return wanted
    alike = [name for name in map(str, held) if letters(name) == letters(wanted)]
    if len(alike) > 1:
        raise ValueError(f"{source!r} has the {noun}s {listed(alike)}; {wanted!r} could be either")
    if not alike:
        raise NoSuchColumn(f"{source!r} has no {noun} {wanted!r}, only {listed(held, 100)}")
    return alike[0]


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
