"""What a node may tell of its errors and warnings, whose own texts can quote its rows.

Nothing is taken out of a text. It leaves whole if it is known to hold no value, and otherwise a
new one is made of allowed parts: names that the client gave, a line or row, and fixed phrases.
"""

import dis
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .._utils.errors import InputError, MissingValue
from .._utils.messages import listed

_QUOTING_NO_VALUE = "ustat_dask.gossip.", "ustat_dask.kernels.", "ustat_dask.learn."
"""The packages whose own errors name only arguments, types, shapes and counts."""
_PHRASES = (
    *("has no column", "holds text", "has an infinite value", "differ in length"),
    *("one value a row is needed", "has no rows", "has absent chunks", "is blank and skipped"),
    *("is taken for the header", "skipped above it", "looks like a summary"),
)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_PLACE = re.compile(r", (line \d[\d,]*\d|line \d)\b")
_KEPT = "Its text may quote a row, so it stays on the node"
_ONE_READER = threading.Lock()
"""A process has one state of warnings."""


def disclosed(
    error: BaseException, names: Sequence[str] = (), warned: Sequence[str] = ()
) -> Exception:
    """A new error of a like type, without the traceback, the notes and the causes of this one."""
    kind = like(error)
    if isinstance(error, MissingValue):
        return MissingValue(*error.args)
    if _quotes_no_value(error):
        return kind(*error.args) if kind is type(error) else kind(with_type(error))
    parts = [outline(str(error), names), *(outline(text, names) for text in warned)]
    about = "; ".join(filter(None, parts))
    return kind(f"{type(error).__name__}{f' ({about})' if about else ''}. {_KEPT}")


def like(error: BaseException) -> type[Exception]:
    """The error's own type if that takes a message, or else the nearest that does."""
    kind = type(error)
    plain = kind.__module__ == "builtins" and not isinstance(error, UnicodeError | StopIteration)
    if isinstance(error, Exception) and (plain or isinstance(error, InputError)):
        return type(error)
    return next((base for base in (ValueError, TypeError) if isinstance(error, base)), RuntimeError)


def with_type(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _quotes_no_value(error: BaseException) -> bool:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return False
    code, module = last.tb_frame.f_code, str(last.tb_frame.f_globals.get("__name__"))
    if dis.opname[code.co_code[last.tb_lasti]] != "RAISE_VARARGS":  # a library's compiled code
        return False
    if module.startswith(_QUOTING_NO_VALUE):
        return True
    if isinstance(error, FileNotFoundError) and module.startswith("ustat_dask."):
        return True
    literals = [own for own in code.co_consts if isinstance(own, str)]
    return str(error) in (*literals, *map(repr, literals)) and len(error.args) == 1


def outline(text: str, names: Sequence[str]) -> str:
    """The allowed parts that a text has. `names` are those that the client gave."""
    bare = _QUOTED.sub("", text)
    given = [name for name in dict.fromkeys(names) if repr(name) in text]
    phrases = [phrase for phrase in _PHRASES if phrase in bare]
    return ", ".join(filter(None, [listed(given), *_PLACE.findall(bare)[:1], *phrases]))


def warning_of(text: str, names: Sequence[str]) -> str:
    about = outline(text, names)
    return f"reading its rows gave a warning{f' ({about})' if about else ''}. {_KEPT}"


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """The texts of the warnings about the input, once the block has ended."""
    texts: list[str] = []
    with _ONE_READER, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield texts
        finally:
            texts += [str(own.message) for own in caught if own.category is UserWarning]
