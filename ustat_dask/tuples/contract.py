"""What a kernel is: its degrees, the fields that it reads, and its values."""

import copy
import math
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from .._utils.errors import BadValue
from .._utils.messages import counted
from ..samples.fields import Field
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample, with_roles
from ..samples.values import Role

MAX_SAMPLES = 256
MAX_DEGREE = 16
_BATCH_BYTES = 2**20
_LEAST_BATCH, _MOST_BATCH = 32, 2**14

Support = Literal["all", "same label", "same and other label", "different labels"]


class Traits(NamedTuple):
    """What a run should know of a kernel, besides its mathematics."""

    not_finite: str = "the kernel {name} gave NaN or infinity on some tuple of the samples"
    degenerate_at_zero: bool = False
    """When its mean is 0, no row has any first-order influence."""
    adapts_to_rows: bool = False
    """Calibration fits it to its samples, so that two groups cannot share it."""
    row_bytes: int = 8
    """Of one tuple's rows, once bound."""
    gathers: bool = True
    """If not, it reads the rows of a batch where they lie, so a batch may be large."""
    warnings: tuple[str, ...] = ()
    """Warnings from calibration."""
    paired: bool = False
    """It is a difference: that of its last order is taken from those of the others."""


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
    axes: tuple[tuple[str, Sequence[Hashable]], ...] = ()
    """If its values have labels: the name of their dimension, and those labels."""
    support: Support = "all"
    """The kernel is 0 on every other tuple, so that designs need not draw those."""
    traits = Traits()
    power: int | None = None
    """If its values have the physical units of its first field: to which power."""

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        """Check the samples' shapes, and give them their roles."""
        if len(samples) != len(self.degrees):
            raise ValueError(
                f"{self.name} takes {counted(len(self.degrees), 'sample')} ({self.usage}), "
                f"but got {len(samples)}"
            )
        if len(samples) > MAX_SAMPLES:
            raise ValueError(f"{len(samples)} samples are past the limit of {MAX_SAMPLES}")
        bound = [with_roles(sample, _roles_for(self, sample)) for sample in samples]
        row_bytes = sum(d * sample.field_bytes for d, sample in zip(self.degrees, samples))
        return self._with(traits=self.traits._replace(row_bytes=row_bytes)), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        """The numbers of a few rows per sample that `calibrate` needs, if any."""
        return None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        """The kernel, with whatever it takes from the rows that `pilot` asked for."""
        return self

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        """The kernel on a batch of tuples."""
        raise TypeError(f"{type(self).__name__} does not define its values")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _with(self, **attributes: object) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other


def _roles_for(kernel: Kernel, sample: Sample) -> tuple[Role, ...]:
    if kernel.roles is None:
        return tuple("any" for _ in sample.fields)
    if len(kernel.roles) != len(sample.fields):
        fact = (
            f"{sample.name} has {counted(len(sample.fields), 'field')}, but {kernel.name} "
            f"takes {len(kernel.roles)} ({kernel.usage})"
        )
        if "vector" in kernel.roles and len(sample.fields) > len(kernel.roles):
            fact += "; stack features into one array or DataFrame"
        raise ValueError(fact)
    return kernel.roles


def are_floats(field: Field) -> bool:
    """Whether compiled code can read its values as they are."""
    return all(dtype in (np.float32, np.float64) for dtype in field.dtypes)


def slots_of(degrees: Sequence[int]) -> list[int]:
    """The sample of each slot."""
    return [k for k, degree in enumerate(degrees) for _ in range(degree)]


def width_of(kernel: Kernel) -> int:
    """How many values it has on one tuple."""
    return math.prod(kernel.shape)


def batch_size(row_bytes: int, width: int) -> int:
    """Tuples to evaluate at once: a batch should stay in cache."""
    return min(max(_BATCH_BYTES // (row_bytes + 8 * width), _LEAST_BATCH), _MOST_BATCH)


def batch_of(kernel: Kernel) -> int:
    return batch_size(kernel.traits.row_bytes, width_of(kernel))


def tuple_nanoseconds(degrees: Sequence[int], row_bytes: int) -> float:
    """A rough cost of one tuple. It sizes tasks, and never depends on the machine."""
    return 10 * sum(degrees) + row_bytes / 4


def not_finite(kernel: Kernel) -> str:
    return kernel.traits.not_finite.format(name=kernel.name)


def evaluate(kernel: Kernel, slots: Sequence[Picked]) -> np.ndarray:
    """A kernel's values, as finite float64 of shape (tuples, width)."""
    values = np.asarray(kernel.values(slots), np.float64).reshape(-1, width_of(kernel))
    if not np.isfinite(values).all():
        raise BadValue(not_finite(kernel))
    return values
