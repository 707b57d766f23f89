"""Which tuples are drawn. Pass one of these as `design`, or its name for the defaults."""

from .options import Auto, Balanced, Bernoulli, Complete, Replacement, Subsample, WithoutReplacement

__all__ = [
    "Auto",
    "Balanced",
    "Bernoulli",
    "Complete",
    "Replacement",
    "Subsample",
    "WithoutReplacement",
]
