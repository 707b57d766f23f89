"""The errors that a caller acts on. It tells them apart by type, never by their text."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self, TypeVar

_Value = TypeVar("_Value")
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Option(NamedTuple):
    """An argument that a message names. Python and the command line spell it differently."""

    name: str
    value: str | bool | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class InputError(ValueError):
    """Bad input. Its arguments are the parts of its message: text and `Option`s."""

    def worded(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.args)

    def __str__(self) -> str:
        return self.worded(str)

    def at(self, place: str) -> Self:
        """The same error, with the place where it arose in front."""
        return type(self)(f"{place}: ", *self.args)


class Undefined(InputError):
    """The data are valid, but the statistic has no value on them."""


class RefusedOption(InputError, TypeError):
    """A statistic was given an option that has no meaning for it."""


class BrokenSweep(ValueError, AssertionError):
    """The function of a `Statistic` breaks one of its rules, in a call or in a check."""


class PastLimit(InputError):
    """The input, or the work asked for, is past a stated limit."""


class BadValue(InputError):
    """Some row holds a value that the kernel cannot take."""


class MissingValue(BadValue):
    """A row has a gap."""

    @property
    def where(self) -> str:
        """The part of the message that names the row, and no cure."""
        return str(self.args[0])


class UnlistedLabels(InputError):
    """A table holds labels besides those that the caller listed."""


class InputChanged(InputError):
    """Lazy input came out differently in two reads."""


class StoreNotFoundError(FileNotFoundError, ValueError):
    """Nothing that can be opened lies at a path."""


@contextmanager
def needing_room(work: str, folder: str, setting: str) -> Iterator[None]:
    """Explain a full disk or quota: which folder `work` writes to, and which setting moves it."""
    try:
        yield
    except OSError as error:
        for cause in error, error.__cause__:
            if isinstance(cause, OSError) and cause.errno in _NO_ROOM:
                message = (
                    f"{work} needs room in {folder}, but the disk or quota of {setting} is full "
                    f"({cause.strerror}); that setting moves the folder"
                )
                raise OSError(cause.errno, message) from error
        raise


class NoSuchColumn(ValueError):
    """A table or a store lacks the column or variable that was named."""


def present(value: _Value | None) -> _Value:
    """A value that an earlier step has set, though its type allows None."""
    if value is None:
        raise RuntimeError("a step of ustat_dask ran before the one that it needs")
    return value
