"""Records: arrays by name, with an entry for each row. Exact algorithms work on these."""

import numpy as np

Records = dict[str, np.ndarray]


def picked(records: Records, which: np.ndarray) -> Records:
    return {name: values.take(which, axis=0) for name, values in records.items()}


def without(records: Records, name: str) -> Records:
    return {own: values for own, values in records.items() if own != name}
