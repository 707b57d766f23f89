"""Running each loop in both its forms, and comparing all that they return and write."""

import copy
import inspect
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

from ustat_dask._utils import jit

SCRATCH = {
    "_number": {"table"},
    "_add_products": {"earlier"},
    "_tally": {"table"},
    "_spread": {"centred"},
}
"""Besides any `room`: the arguments in which the forms may leave different things."""


def _copied(value, copies):
    """An array that is passed twice stays one array."""
    if isinstance(value, tuple):
        each = [_copied(own, copies) for own in value]
        return type(value)(*each) if hasattr(value, "_fields") else tuple(each)
    is_output = isinstance(value, np.ndarray) and value.flags.writeable
    return copies.setdefault(id(value), copy.copy(value)) if is_output else value


def _arrays(value):
    if isinstance(value, tuple):
        return [array for own in value for array in _arrays(own)]
    return [] if value is None else [np.asarray(value)]


def _largest(*arrays):
    floats = (own for own in arrays if own.dtype.kind == "f")
    return max((np.abs(own[np.isfinite(own)]).max(initial=0) for own in floats), default=0)


def _compare(name, plain, compiled, tolerance, given):
    """Sums that cancel are known only to the rounding of what was `given`."""
    for one, other in zip(_arrays(plain), _arrays(compiled), strict=True):
        assert one.shape == other.shape and (not one.ndim or one.dtype == other.dtype), name
        if other.dtype.kind != "f":
            np.testing.assert_array_equal(one, other, err_msg=name)
        else:
            room = tolerance * _largest(other) + 1e-14 * given
            np.testing.assert_allclose(one, other, tolerance, room, err_msg=name)


def _stops_early(loop, arguments):
    """The compiled form asks for a larger table, where NumPy does all in one call."""
    return loop.__name__ == "_number" and 3 * len(np.unique(arguments[0])) >= len(arguments[3][1])


@contextmanager
def compared(calls_a_loop=6):
    """It yields the number of calls that were compared, by loop. Long calls are left out."""
    seen, call = Counter(), jit.Loop.__call__

    def both(loop, *arguments):
        if jit._thread.in_plain_form or seen[loop] >= calls_a_loop:
            return call(loop, *arguments)
        if loop._nanoseconds * loop._steps(*arguments) > 5e7 or _stops_early(loop, arguments):
            return call(loop, *arguments)
        seen[loop] += 1
        names, copies = inspect.signature(loop).parameters, _copied(arguments, {})
        plain, found = loop.plainly(*copies), call(loop, *arguments)
        kept = [n for n in names if n not in {"room", *SCRATCH.get(loop.__name__, ())}]
        own = [(n, *both) for n, *both in zip(names, copies, arguments) if n in kept]
        arrays = _arrays(tuple(argument for _, _, argument in own))
        tolerance = 1e-5 if any(array.dtype == np.float32 for array in arrays) else 1e-10
        for name, *both in [("result", plain, found), *own * (found is not False)]:
            _compare(
                f"{loop.__module__}.{loop.__name__}: {name}", *both, tolerance, _largest(*arrays)
            )
        return found

    with jit.compiling_after(0), mock.patch.object(jit.Loop, "__call__", both):
        yield seen
