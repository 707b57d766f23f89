"""What the designs and the engine may ask of a kernel."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from .._utils.errors import BadValue
from .._utils.messages import counted
from ..samples.fields import check_same_features
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample, check_field
from ..samples.values import Role
from .exact.algorithm import Algorithm
from .keys import order_keys

MAX_SAMPLES = 256
MAX_DEGREE = 16
_BATCH_BYTES = 2**20
_ORIGIN_STEP = 2.0**48
_ANY: tuple[Role, ...] = ("any",)


class Term(NamedTuple):
    """`weight` times the mean of a pair function over the rows of two samples, or of one."""

    first: int
    second: int
    weight: float


class Summary(Protocol):
    """What a one-scan algorithm keeps of some rows."""

    def merge(self, other: Self) -> Self: ...

    def solve(self) -> tuple[float, float]:
        """The complete statistic and its variance."""


class Kernel:
    """A function of one row per slot. Slots are in sample order, `degrees[k]` for sample k.

    A kernel that the user holds is never changed: `bind` and `calibrate` return copies.
    """

    name: str
    degrees: tuple[int, ...]
    symmetric = True
    roles: tuple[Role, ...] | None = None
    """The fields that every sample must have; None takes any."""
    usage = ""
    bounds = (-math.inf, math.inf)
    shape: tuple[int, ...] = ()
    """Of one tuple's value: () or (q,)."""
    support: Literal["all", "same label", "same and other label"] = "all"
    """The kernel is 0 on every other tuple, so that designs need not draw those."""
    terms: tuple[Term, ...] = ()
    """If the statistic is a sum of these, it runs on tiles (see `PairKernel`)."""
    degenerate_at_zero = False
    has_scan = False
    cautions: tuple[str, ...] = ()
    """Warnings from calibration."""
    joins_cells = True
    """Whether one call of `values` can serve many grid cells."""
    features = 0
    """Of a row, if tiles widen it to floats."""
    row_bytes = 8
    """Of one tuple's rows, once bound."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        """Check the samples' shapes; give them their roles."""
        if len(samples) != len(self.degrees):
            raise ValueError(
                f"{self.name} takes {counted(len(self.degrees), 'sample')} ({self.usage}), "
                f"but got {len(samples)}"
            )
        if len(samples) > MAX_SAMPLES:
            raise ValueError(f"{len(samples)} samples are past the limit of {MAX_SAMPLES}")
        bound = []
        for sample in samples:
            roles = self.roles or _ANY * len(sample.fields)
            if len(roles) != len(sample.fields):
                crowded = "vector" in roles and len(sample.fields) > len(roles)
                raise ValueError(
                    f"{sample.name} has {counted(len(sample.fields), 'field')}, but {self.name} "
                    f"takes {len(roles)} ({self.usage})"
                    + "; stack features into one array or DataFrame"
                    * crowded
                )
            for field, role in zip(sample.fields, roles):
                check_field(field, role)
            bound.append(replace(sample, roles=roles))
        row_bytes = sum(d * sample.row_bytes for d, sample in zip(self.degrees, samples))
        return self._with(row_bytes=row_bytes), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        """The numbers of a few rows per sample that `calibrate` needs, if any."""
        return None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        return self

    def exact(self) -> Algorithm | None:
        """An algorithm that gives the complete statistic by sorting, if there is one."""
        return None

    def exact_weighted(self, weighted: Sequence[bool]) -> Algorithm | None:
        """The same, where the marked samples have their weights as a last field."""
        return None

    def summarise(self, rows: Rows) -> Summary:
        """Only where `has_scan` is set."""
        raise TypeError(f"{self.name} has no one-scan algorithm")

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        """The kernel on a batch of tuples."""
        raise TypeError(f"{type(self).__name__} does not define its values")

    def evaluate(self, slots: Sequence[Picked]) -> np.ndarray:
        """`values` as finite float64 of shape (tuples, width)."""
        values = np.asarray(self.values(slots), np.float64).reshape(-1, self.width)
        if not np.isfinite(values).all():
            raise BadValue(self.not_finite)
        return values

    @property
    def not_finite(self) -> str:
        return f"the kernel {self.name} gave NaN or infinity on some tuple of the samples"

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def slots(self) -> list[int]:
        """The sample of each slot."""
        return [k for k, degree in enumerate(self.degrees) for _ in range(degree)]

    @property
    def batch(self) -> int:
        """Tuples to evaluate at once: a batch should stay in cache."""
        return min(max(_BATCH_BYTES // (self.row_bytes + 8 * self.width), 32), 2**14)

    @property
    def nanoseconds(self) -> float:
        """A rough cost of one tuple. It sizes tasks, and never depends on the machine."""
        return 10 * len(self.slots) + self.row_bytes / 4

    @property
    def tile_nanoseconds(self) -> float:
        """The same for a pair on the tuned path."""
        return 1 + self.features / 16

    def _with(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other


class ArithmeticKernel(Kernel):
    """Depends on differences of its first field alone, and takes them in float64."""

    origin: np.ndarray | None = None
    """Subtracted from integers too large for float64, such as nanosecond timestamps."""
    _wide_integers = False

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        first, *others = (sample.fields[0] for sample in samples)
        for other in others:
            check_same_features(first, other)
        dtypes = [dtype for field in (first, *others) for dtype in field.dtypes]
        wide = any(d.kind == "O" or (d.kind in "iu" and d.itemsize == 8) for d in dtypes)
        return kernel._with(_wide_integers=wide), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return [np.zeros(1, np.int64) for _ in sizes] if self._wide_integers else None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        first = next(sample[0][0] for sample in rows if sample).astype(np.float64)
        large = self._wide_integers & (np.abs(first) > 2.0**52)
        # Any near number will do, and a round one tells the client nothing of that row.
        origin = np.round(first / _ORIGIN_STEP) * _ORIGIN_STEP
        return self._with(origin=np.where(large, origin, 0.0)) if large.any() else self

    @property
    def not_finite(self) -> str:
        return f"{self.name} overflows float64 on these samples; rescale them"

    def _line_table(self, k: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For the exact algorithm on one feature: keys, and the sample as their class."""
        values = self.as_float(rows[0]).ravel()
        return order_keys(values, values.dtype, self.name), np.full(len(values), k, np.uint8)

    def as_float(self, values: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        if self.origin is None:
            return values.astype(dtype, copy=False)
        if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
            return values - self.origin
        low = values & 2047  # the other 53 bits convert exactly
        return ((values - low).astype(np.float64) - self.origin) + low
