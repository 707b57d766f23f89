"""Records: arrays by name, with an entry for each row. Exact algorithms work on these."""

from collections.abc import Sequence

import numpy as np

from .rows import Message, join

Records = dict[str, np.ndarray]


def picked(records: Records, which: np.ndarray) -> Records:
    return {name: values.take(which, axis=0) for name, values in records.items()}


def without(records: Records, name: str) -> Records:
    return {own: values for own, values in records.items() if own != name}


def joined(parts: Sequence[Message]) -> Records:
    return {name: join([part[name] for part in parts]) for name in parts[0]}
