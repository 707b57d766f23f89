"""A statistic bound to one call: kernel columns, a function of their means, and its gradient."""

import copy
import math
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np

from .._utils.errors import present
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..tuples import contract
from ..tuples.contract import Support, Traits
from ..tuples.tile_kernels import PairKernel, TileKernel


class BoundStatistic:
    """All that the designs and the engine know of what is computed.

    It may be several statistics at once, as for a vector-valued kernel. Each has the columns that
    `column_names` lists, and arrays of means have the shape (statistics, columns). Those of
    several groups have the groups on an axis before these.
    """

    name: str
    degrees: tuple[int, ...]
    symmetric = True
    support: Support = "all"
    bounds = (-math.inf, math.inf)
    shape: tuple[int, ...] = ()
    """Of the result: () or (q,)."""
    traits = Traits()
    column_names: tuple[str, ...] = ("value",)
    time_field: int | None = None
    """The field that has the rows' times. Without one, `serial` takes their stored order."""
    subtraction = ""
    """For a difference: what minus what."""
    sample_names: tuple[str, ...] = ()
    size_names: tuple[str, ...] = ()
    """What a table calls the rows of each sample, if not n_1, n_2 and so on."""
    class_sizes: tuple[int, ...] = ()
    """If its samples are the classes of one table: the rows of each."""
    axes: tuple[tuple[str, Sequence[Hashable]], ...] = ()
    """If its values have labels: the name and the labels of each of their dimensions."""
    values_a_score = 1
    """If more, they lie along an axis before that of the models."""
    tuples_name = ""
    """If the tuples of each group are among the counts, what they are called."""
    counted_column: int | None = None
    """If tuples count unequally, the column that tells how much each does."""
    counted_input: str | None = None
    """Of a sweep: the input of two labels whose positives are counted."""
    share_of: tuple[int, ...] = ()
    """If each value is a share of just one of two samples: of which."""
    weighted = False
    """If so, its first column is the weight of a tuple."""
    on_tiles: TileKernel | None = None
    """The kernel, if the columns can be had a `tile` of pairs at a time."""
    compiled: PairKernel | None = None
    """The same, if its compiled loops sum the one column."""

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        """The columns on a batch of tuples, as finite float64 of shape (tuples, width)."""
        raise TypeError(f"{self.name} is not evaluated tuple by tuple")

    def tile(
        self, a: Rows, b: Rows, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        """Each column on every row of a with every row of b. The `skipped` pairs mean nothing."""
        return present(self.on_tiles).tile_of_rows(a, b, dtype, skipped)

    def on_pairs(self, one: Picked, other: Picked) -> np.ndarray:
        """What `tile` gives, for a batch of pairs. It has the shape (pairs, width)."""
        if self.degrees == (2,):
            return self.columns([one, other])
        return present(self.on_tiles).pair_values(one, other).reshape(len(one.at), -1)

    def in_batches(self, slots: Sequence[Picked]) -> np.ndarray:
        """`columns` on any number of tuples."""
        values, size = np.empty((len(slots[0].at), self.width)), self.batch
        for start in range(0, len(values), size):
            batch = slice(start, start + size)
            values[batch] = self.columns([Picked(rows, at[batch]) for rows, at in slots])
        return values

    def finalize(self, means: np.ndarray) -> np.ndarray:
        """The statistics, from the means of their columns over all tuples."""
        return means[..., 0]

    def undefined(self, means: np.ndarray) -> np.ndarray:
        """Per group, whether `finalize` would raise `Undefined`."""
        return np.zeros(means.shape[:-2], bool)

    def gradient(self, means: np.ndarray) -> np.ndarray:
        """The gradient of `finalize`.

        It turns the columns' influence values into the statistics'.
        """
        return np.ones_like(means)

    def rare(self, rare_columns: np.ndarray) -> np.ndarray:
        """Which statistics have no error bar, if these columns hardly varied in a draw."""
        return rare_columns[:, 0]

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        """The statistic fitted to the samples' types.

        This, `pilot` and `calibrate` are a kernel's.
        """
        return self, list(samples)

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        return self

    def uncentred(self) -> Self:
        """The statistic without the centre that calibration chose, so that it suits many groups."""
        return self

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        """What an algorithm that sorts needs of some rows of sample k, besides their keys."""
        return {"classes": np.full(rows.size, k, np.uint8)} | self.weights_of(rows)

    def weights_of(self, rows: Rows) -> dict[str, np.ndarray]:
        """The entry "weights" of `beside_keys`, if the statistic is weighted."""
        if not self.weighted:
            return {}
        weights = np.ones(rows.size) if rows.weight is None else rows.weight
        return {"weights": weights.astype(np.float64, copy=False)}

    def units_from(self, of_fields: Sequence[str]) -> str:
        """The physical units of the values, from those of the fields. Empty where unknown."""
        return ""

    def count_tuples(self, sizes: Sequence[int]) -> int:
        """All of them, given the rows of each sample that is read."""
        return math.prod(map(math.comb, self.class_sizes or sizes, self.degrees))

    @property
    def slots(self) -> list[int]:
        return contract.slots_of(self.degrees)

    @property
    def means_shape(self) -> tuple[int, int]:
        return math.prod(self.shape), len(self.column_names)

    @property
    def width(self) -> int:
        """The columns of all the statistics together."""
        return math.prod(self.means_shape)

    @property
    def reserved_width(self) -> int:
        """The columns for which a task keeps room. What a seed draws depends on it."""
        return self.width

    @property
    def row_bytes(self) -> int:
        return self.traits.row_bytes

    @property
    def batch(self) -> int:
        return contract.batch_size(self.row_bytes * self.traits.gathers, self.reserved_width)

    @property
    def nanoseconds(self) -> float:
        return contract.tuple_nanoseconds(self.degrees, self.row_bytes)

    @property
    def tile_nanoseconds(self) -> float:
        return present(self.on_tiles).tile_nanoseconds + self.width - self.means_shape[0]

    def replaced(self, **attributes: object) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other
