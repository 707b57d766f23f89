"""What a digest was made of. Only digests that agree in it can merge."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._utils.messages import listed
from ..io.stores import ZONE_ATTRIBUTE
from ..samples.fields import Field
from ..samples.values import plain


class Key(NamedTuple):
    """A column of `groupby` or of `cluster`."""

    name: Hashable
    holds: str
    """The id 7 and the id "7" differ, so a user would be two if a column changed its type."""
    zone: str | None

    @classmethod
    def of(cls, name: Hashable, field: Field) -> "Key":
        dtype = field.dtypes[0]
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = dtype.categories.dtype
        elif dtype == np.dtype(object) and not field.lazy:
            dtype = plain(field.data[:1000], "class", field.name)[0].dtype
        zone = getattr(
            getattr(dtype, "pyarrow_dtype", dtype), "tz", field.attrs.get(ZONE_ATTRIBUTE)
        )
        holds = "numbers" if dtype.kind in "biuf" else "times" if dtype.kind in "mM" else "text"
        return cls(name, holds, zone and str(zone))

    def __str__(self) -> str:
        return f"{'ids' if self.name is None else repr(self.name)} ({self.holds})"


class Columns(NamedTuple):
    models: list[Hashable]
    """A single score that has no name is None."""
    several: bool
    """Whether results lie along "model"."""
    classes: list[Hashable]
    """The negative and the positive label. The former is None until a row has shown it."""
    groupby: list[Key]
    cluster: list[Key]
    """One, or none."""
    weighted: bool

    def differences(self, other: "Columns") -> Iterator[tuple[str, str, str]]:
        """What differs, and how it is in each."""
        if set(self.models) != set(other.models):
            yield "models", listed(self.models), listed(other.models)
        if any(
            None not in both and both[0] != both[1] for both in zip(self.classes, other.classes)
        ):
            yield "classes (negative first)", listed(self.classes), listed(other.classes)
        for what, one, two in (
            ("groups", self.groupby, other.groupby),
            ("clusters", self.cluster, other.cluster),
        ):
            if _spelt(one) != _spelt(two):
                yield what, _spelt(one), _spelt(two)
        if self.weighted != other.weighted:
            yield "weights", *(["none", "some"] if other.weighted else ["some", "none"])  # type: ignore[misc]


def _spelt(keys: Sequence[Key]) -> str:
    return ", ".join(map(str, keys)) or "none"
