"""A user's function as a kernel."""

import functools
import inspect
import math
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.errors import BadValue
from .._utils.jit import read_only
from .._utils.messages import counted, positive_integer
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..tuples.contract import MAX_DEGREE, Kernel, are_floats, evaluate, slots_of
from .constants import constants_of

MAX_WIDTH = 10_000
_PROBE_TUPLES = 5


def kernel(
    function: None = None,
    /,
    *,
    degrees: int | Sequence[int] | None = None,
    symmetric: bool = False,
    jit: bool = False,
    bounds: tuple[float, float] | None = None,
    names: Sequence[str] = (),
) -> Callable[[Callable[..., ArrayLike]], "UserKernel"]:
    """Make a kernel of a function with one argument per row of a tuple, in sample order.

    Each argument is a read-only batch of b rows, or a tuple of batches for a sample with fields.
    The function returns shape (b,), or (b, q) for q statistics on the same tuples.

    Parameters
    ----------
    function : None
        Leave it out. It catches a bare `@kernel`, which lacks the degrees.
    degrees : int or sequence of int
        The number of rows that a tuple takes from each sample.
    symmetric : bool, default False
        A promise that swapping rows of one sample changes nothing. It saves work.
    jit : bool, default False
        The function takes single rows, and Numba compiles it.
    bounds : (float, float), optional
        The kernel's range, to which intervals are clipped. A value outside it is an error.
    names : sequence of str, optional
        A label for each of its q values. The result then lies along "statistic".

    Returns
    -------
    callable
        A decorator. The kernel that it makes can still be called as the function.

    Examples
    --------
    >>> @ud.kernel(degrees=2, symmetric=True)
    ... def larger(a, b):
    ...     return np.maximum(a, b)
    >>> print(f"{ud.ustat(larger, [1, 2, 5]):.1f}")
    4.0
    """
    if function is not None or degrees is None:
        raise TypeError("a kernel needs its degrees: @ustat_dask.kernel(degrees=(2,))")
    checked = checked_degrees(degrees)
    low, high = map(float, (-math.inf, math.inf) if bounds is None else bounds)
    if not low < high:
        raise ValueError(f"bounds must be (low, high) with low < high, not {bounds!r}")
    if isinstance(names, str) or len(set(names)) < len(names):
        raise ValueError(f"names must list a distinct label for each value, not {names!r}")
    axes = (("statistic", list(names)),) if len(names) else ()
    return lambda own: UserKernel(own, checked, symmetric, jit, (low, high))._with(axes=axes)


def checked_degrees(degrees: object) -> tuple[int, ...]:
    given = degrees if isinstance(degrees, Sequence | np.ndarray) else [degrees]
    checked = tuple(positive_integer("each of the degrees", degree) for degree in given)
    if not checked or max(checked) > MAX_DEGREE:
        raise ValueError(f"degrees needs one number per sample, each at most {MAX_DEGREE}")
    return checked


class UserKernel(Kernel):
    compound: tuple[bool, ...] = ()
    constants = ""
    """A digest of what Numba will compile into the function as constants."""

    def __init__(
        self,
        function: Callable[..., object],
        degrees: tuple[int, ...],
        symmetric: bool,
        jit: bool,
        bounds: tuple[float, float],
    ) -> None:
        self.function = getattr(function, "py_func", function) if jit else function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.__doc__ = function.__doc__
        self.degrees, self.jit, self.bounds = degrees, jit, bounds
        self.symmetric = symmetric or max(degrees) == 1
        self.usage = f"degrees {degrees}"
        # Every task unpickles a new copy of the function; the token lets a worker compile once.
        self.token = uuid.uuid4().hex
        try:
            inspect.signature(function).bind(*slots_of(self.degrees))
        except ValueError:  # some built-in functions have no signature
            pass
        except TypeError as error:
            raise TypeError(
                f"the kernel {self.name} has the degrees {degrees}, so it must take "
                f"{counted(sum(degrees), 'argument')}: {error}"
            ) from None

    def __call__(self, *arguments: object) -> Any:
        return self.function(*arguments)

    def __repr__(self) -> str:
        return f"<kernel {self.name}, degrees {self.degrees}>"

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        bound, checked = super().bind(samples)
        compound = tuple(sample.compound for sample in samples)
        constants = constants_of(self.function) if self.jit else ""
        gathers = not (self.jit and all(are_floats(own) for s in samples for own in s.fields))
        traits = bound.traits._replace(gathers=gathers)
        return bound._with(compound=compound, constants=constants, traits=traits), checked

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray]:
        return [np.arange(min(n, d + _PROBE_TUPLES)) for n, d in zip(sizes, self.degrees)]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        """Try a few tuples: that gives the shape of the values, and fails before heavy work."""
        tuples = np.arange(_PROBE_TUPLES)
        slots = [
            Picked(rows[k], (tuples + s) % len(rows[k][0]))
            for s, k in enumerate(slots_of(self.degrees))
        ]
        try:
            values = self._call(slots)
        except Exception as error:
            if not self.jit:
                error.add_note(
                    f"The kernel {self.name} was called with a batch of {len(tuples)} rows in each "
                    "argument. A function of single rows needs jit=True."
                )
            raise
        if values.ndim > 2 or not 0 < math.prod(values.shape[1:]) <= MAX_WIDTH:
            raise ValueError(
                f"the kernel {self.name} returned shape {values.shape} for {len(tuples)} tuples; "
                f"it must be (b,) or (b, q) for b tuples, with q at most {MAX_WIDTH:,}"
            )
        for _, names in self.axes:
            if len(names) != (count := math.prod(values.shape[1:])):
                has = f"{counted(count, 'value')}, but {counted(len(names), 'name')}"
                raise ValueError(f"the kernel {self.name} has {has}")
        probed = self._with(shape=values.shape[1:])
        probed._check_symmetry(slots, evaluate(probed, slots))
        return probed

    def _check_symmetry(self, slots: list[Picked], values: np.ndarray) -> None:
        samples = slots_of(self.degrees)
        for s in range(1, len(slots)):
            if self.symmetric and samples[s] == samples[s - 1]:
                swapped = evaluate(self, [*slots[: s - 1], slots[s], slots[s - 1], *slots[s + 1 :]])
                if not np.allclose(swapped, values, 1e-3, 1e-5 * max(np.abs(values).max(), 1e-3)):
                    raise ValueError(
                        f"the kernel {self.name} is declared symmetric, but swapping its "
                        f"arguments {s} and {s + 1} changes its value"
                    )

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        values = self._call(slots)
        if values.shape[1:] != self.shape:
            raise ValueError(
                f"the kernel {self.name} returned values of shape {self.shape} for one tuple "
                f"and {values.shape[1:]} for another"
            )
        low, high = self.bounds
        if (low > -math.inf and values.min() < low) or (high < math.inf and values.max() > high):
            raise BadValue(f"the kernel {self.name} gave a value outside its bounds {low, high}")
        return values

    def batches(self, slots: Sequence[Picked]) -> list[Any]:
        """The arguments of a function that takes batches."""
        flagged = [
            tuple(f.view(_Flags) if f.dtype == bool else f for f in rows)
            for rows in self._rows(slots)
        ]
        return self._arguments(flagged)

    def _rows(self, slots: Sequence[Picked]) -> list[tuple[np.ndarray, ...]]:
        pairs = zip(slots, slots_of(self.degrees))
        return [tuple(self._widened(f, k) for f in slot.gathered()) for slot, k in pairs]

    def _call(self, slots: Sequence[Picked]) -> np.ndarray:
        count = len(slots[0].at)
        if self.jit:
            return self._compiled_call(slots, count)
        return self.checked(self(*self.batches(slots)), count)

    def checked(self, returned: object, count: int) -> np.ndarray:
        if isinstance(returned, tuple | list) or np.ma.is_masked(returned):
            raise TypeError(
                f"the kernel {self.name} must return one plain array, not a "
                f"{type(returned).__name__}; np.stack(..., axis=1) joins several statistics"
            )
        values = np.asarray(returned)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"the kernel {self.name} returned {values.dtype}, not real numbers")
        if values.shape[:1] != (count,):
            raise ValueError(
                f"the kernel {self.name} returned shape {values.shape} for {count} tuples; "
                "it takes batches of rows and must return one value, or one row, per tuple"
            )
        return values

    def _arguments(self, slots: Sequence[tuple[object, ...]]) -> list[Any]:
        return [
            rows if self.compound[k] else rows[0] for rows, k in zip(slots, slots_of(self.degrees))
        ]

    def _widened(self, field: np.ndarray, k: int) -> np.ndarray:
        if field.dtype == np.uint64 and field.max() >= 2**63:
            raise ValueError(f"sample {k + 1} holds integers past int64; convert or shift them")
        if field.dtype.kind in "iu":
            field = field.astype(np.int64, copy=False)
        elif field.dtype == np.float16:
            field = field.astype(np.float32)
        return read_only(field)

    def _compiled_call(self, slots: Sequence[Picked], count: int) -> np.ndarray:
        import numba

        if self.traits.gathers:
            slots = [Picked(Rows(rows), np.arange(count)) for rows in self._rows(slots)]
        names = [[f"a{s}_{f}" for f in range(len(slot.rows))] for s, slot in enumerate(slots)]
        rows = self._arguments(
            [tuple(f"{name}[at{s}[t]]" for name in own) for s, own in enumerate(names)]
        )
        call = ", ".join(row if isinstance(row, str) else f"({', '.join(row)},)" for row in rows)
        with _lock:
            loop = _loop(
                _Same(self),
                ", ".join(f"at{s}, {', '.join(own)}" for s, own in enumerate(names)),
                call,
            )
        try:
            return loop(count, *(read_only(own) for rows, at in slots for own in (at, *rows)))
        except numba.core.errors.NumbaError as error:
            raise TypeError(
                f"Numba cannot compile the kernel {self.name}. With jit=True it takes single rows "
                f"and returns a number, or an array or tuple of numbers of one type.\n{error}"
            ) from None


class _Flags(np.ndarray):
    """Booleans that subtract as 0 and 1, which NumPy refuses; ~ and & keep their meaning."""

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        counts = method == "__call__" and ufunc in (np.subtract, np.add, np.negative)
        dtype = np.int64 if counts else None
        plain = [np.asarray(x, dtype) if isinstance(x, _Flags) and x.dtype == bool
                 else np.asarray(x) if isinstance(x, _Flags) else x for x in inputs]  # fmt: skip
        if "out" in options:
            options["out"] = tuple(np.asarray(out) for out in options["out"])
        return getattr(ufunc, method)(*plain, **options)


class _Same:
    """A cache key under which all copies of one function, with the same constants, are equal."""

    def __init__(self, kernel: UserKernel) -> None:
        self.token, self.function = (kernel.token, kernel.constants), kernel.function

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.token == self.token


_lock = threading.Lock()

# Numba has no varying argument lists, so the loop is written out for the kernel's slots.
_LOOP = """
def loop(count, {fields}):
    t = 0
    values = np.empty((count,) + np.asarray(function({call})).shape)
    for t in range(count):
        store(values, t, function({call}))
    return values
"""


@functools.lru_cache(maxsize=64)
def _loop(kernel: _Same, fields: str, call: str) -> Any:
    import numba

    _teach_store()
    function = numba.njit(kernel.function, boundscheck=True, error_model="numpy")
    scope: dict[str, Any] = {"np": np, "function": function, "store": _store}
    exec(_LOOP.format(fields=fields, call=call), scope)
    return numba.njit(scope["loop"], nogil=True)


def _store(values: np.ndarray, t: int, value: object) -> None:
    values[t] = value


@functools.cache
def _teach_store() -> None:
    from numba.extending import overload

    overload(_store)(_compile_store)


def _compile_store(values, t, value):  # type: ignore[no-untyped-def]
    def store_number(values, t, value):  # type: ignore[no-untyped-def]
        values[t] = value

    def store_vector(values, t, value):  # type: ignore[no-untyped-def]
        if len(value) != values.shape[1]:
            raise ValueError("the kernel returned vectors of different lengths")
        for j in range(len(value)):
            values[t, j] = value[j]

    return store_number if values.ndim == 1 else store_vector
