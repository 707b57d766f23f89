"""The designs as users name them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .._utils.messages import listed, positive_integer

MIN_REPLICATES, MAX_REPLICATES = 4, 64


@dataclass(frozen=True)
class Design:
    name: ClassVar[str]


@dataclass(frozen=True)
class Auto(Design):
    """`complete` when that is cheap, else `balanced` for pairs and `replacement` for the rest."""

    name = "auto"


@dataclass(frozen=True)
class Complete(Design):
    """Every tuple."""

    name = "complete"


@dataclass(frozen=True)
class Replacement(Design):
    """Independent tuples, drawn with replacement."""

    name = "replacement"


@dataclass(frozen=True)
class WithoutReplacement(Design):
    """Distinct tuples, drawn at random."""

    name = "without_replacement"


@dataclass(frozen=True)
class Bernoulli(Design):
    """Each tuple with one probability, so that `n_tuples` are drawn on average."""

    name = "bernoulli"


@dataclass(frozen=True, kw_only=True)
class Balanced(Design):
    """Every row against rows of a random pool, corrected for the pool's own error.

    The spread of `replicates` independent pools gives the Monte Carlo error. The default is 32,
    or fewer where the tuples are few or the pools large.
    """

    name = "balanced"
    replicates: int | None = None

    def __post_init__(self) -> None:
        if self.replicates is not None:
            replicates = positive_integer("replicates", self.replicates)
            if not MIN_REPLICATES <= replicates <= MAX_REPLICATES:
                raise ValueError(f"replicates must be from {MIN_REPLICATES} to {MAX_REPLICATES}")
            object.__setattr__(self, "replicates", replicates)


@dataclass(frozen=True, kw_only=True)
class Subsample(Design):
    """Every tuple of `sizes[k]` random rows from each sample k.

    With `replace`, a row drawn twice counts twice in a sample of degree 1, and once in any
    other, where it would otherwise meet itself.
    """

    name = "subsample"
    sizes: Sequence[int] | None = None
    replace: bool = False

    def __post_init__(self) -> None:
        if self.sizes is not None:
            given = self.sizes if hasattr(self.sizes, "__iter__") else [self.sizes]
            sizes = tuple(positive_integer("each of the sizes", size) for size in given)
            object.__setattr__(self, "sizes", sizes)


BY_NAME: dict[str, type[Design]] = {
    kind.name: kind
    for kind in (Auto, Complete, Replacement, WithoutReplacement, Bernoulli, Subsample, Balanced)
}


def as_design(design: Any) -> Design:
    if isinstance(design, Design):
        return design
    if not isinstance(design, str):
        raise TypeError(f"design must be a name or an object from ustat_dask.designs: {design!r}")
    if design not in BY_NAME:
        raise ValueError(f"unknown design {design!r}; choose {listed(BY_NAME)}")
    return BY_NAME[design]()
