"""The mean of any kernel over the tuples whose rows all differ in a key."""

from collections.abc import Sequence
from itertools import combinations
from typing import Self

import numpy as np

from .._utils.errors import Undefined
from ..designs.different_labels import NO_TUPLE
from ..designs.exact.base import Exact, exact_of
from ..samples.fields import Field
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample, check_field
from ..samples.tags import id_tags
from ..tuples.contract import Kernel, Support, width_of
from .weighted import WeightedMean


class Between(WeightedMean):
    """A weighted mean in which the other tuples weigh 0, and never reach the kernel."""

    support: Support = "different labels"

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        check_keys([own.between for own in samples if own.between is not None], "between")
        return super().bind(samples)

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        counts, columns = _all_differ(slots), np.zeros((len(slots[0].at), self.width))
        if counts.any():
            columns[counts] = super().columns([Picked(rows, at[counts]) for rows, at in slots])
        return columns

    def tile(
        self, a: Rows, b: Rows, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        alike = a.named["between"][:, None] == b.named["between"]  # a row with itself is among them
        if alike.all():
            return [np.zeros(alike.shape)] * self.width
        columns = super().tile(a, b, dtype, alike)
        for column in columns:
            column[alike] = 0
        return columns

    def _probed(self, kernel: Kernel, slots: Sequence[Picked]) -> np.ndarray:
        if not (counts := _all_differ(slots)).any():
            return np.zeros((1, width_of(kernel)))
        return super()._probed(kernel, [Picked(rows, at[counts]) for rows, at in slots])

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray]:
        """Rows are numbered key by key, so the first few would all share theirs."""
        own = self.kernel.pilot(sizes) or [np.zeros(0, int)] * len(sizes)
        numbers = super().pilot(sizes)
        for drawn, first, n in zip(numbers, own, sizes):
            drawn[len(first) :] = np.resize(
                np.random.default_rng(0).choice(n, min(n, 17), False), len(drawn) - len(first)
            )
        return numbers

    def _ratio(self, means: np.ndarray) -> np.ndarray:
        if self.undefined(means).any() and not any(self.has_weights):
            raise Undefined(NO_TUPLE)
        return super()._ratio(means)

    def exact(self) -> Exact | None:
        exact = exact_of(self.kernel) if sum(self.degrees) == 2 else None
        return exact and exact.between()

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        hashes, _ = id_tags(rows.named["between"], "between")
        return super().beside_keys(k, rows) | {"between": hashes}


def check_keys(keys: Sequence[Field], option: str) -> None:
    """Refuse a key that cannot be a label, or whose type differs between the samples."""
    for key in keys:
        check_field(key, "label")
    if {"i", "U"} <= {_kind_of(dtype) for key in keys for dtype in key.dtypes}:
        raise TypeError(f"the keys of {option} are numbers in one sample and text in another")


def _kind_of(dtype: object) -> str:
    """A key's kind: "i" for numbers, "U" for text, and "O" for objects, which may hold either."""
    kind = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    if str(kind).startswith(("str", "<U", "String", "large_string")):
        return "U"
    return "i" if getattr(kind, "kind", "O") in "biuf" else "O"


def _all_differ(slots: Sequence[Picked]) -> np.ndarray:
    differ = np.ones(len(slots[0].at), bool)
    for one, other in combinations([slot.named("between") for slot in slots], 2):
        differ &= one != other
    return differ
