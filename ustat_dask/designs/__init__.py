"""Which tuples are drawn. Pass one of these as `design`, or its name for the defaults."""

from .options import (
    Auto,
    Balanced,
    Bernoulli,
    Binned,
    Complete,
    Partition,
    Replacement,
    Subsample,
    WithoutReplacement,
)

__all__ = [
    "Auto",
    "Balanced",
    "Bernoulli",
    "Binned",
    "Complete",
    "Partition",
    "Replacement",
    "Subsample",
    "WithoutReplacement",
]
