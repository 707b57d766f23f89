"""The statistics of the metric functions: one table in, solved only by its exact algorithm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..samples.rows import Rows
from ..samples.values import Role, plain_label
from .exact.algorithm import Algorithm, Table
from .exact.plane import Measure, Plane
from .ranks import RankKernel, ordering


class ClassOrder(RankKernel):
    """AUC or VUS of a table: scores, a baseline's if `paired`, labels, weights if `weighted`."""

    degrees = (1,)

    def __init__(self, name: str, labels: Sequence[Any], paired: bool, weighted: bool) -> None:
        self.name = f"{name} difference" if paired else name
        self.labels, self.paired, self.weighted = list(map(plain_label, labels)), paired, weighted
        scores: tuple[Role, ...] = ("order", "order") if paired else ("order",)
        self.roles = (*scores, "class", "weight") if weighted else (*scores, "class")
        self.bounds = (-1.0 if paired else 0.0, 1.0)

    def exact(self) -> Algorithm:
        names = [f"the class {label!r} of y_true" for label in self.labels]
        algorithm = ordering(self._table, names, self.key_types[0], self.weighted, self.paired)
        algorithm.in_one_table = True
        return algorithm

    def _table(self, k: int, rows: Rows) -> Table:
        scores = 1 + self.paired
        labels = rows[scores]
        classes = np.asarray(labels == self.labels[1]).view(np.uint8)
        for index, label in enumerate(self.labels[2:], 2):
            classes[labels == label] = index
        weights = [w.astype(np.float64, copy=False) for w in rows[scores + 1 :]]
        return (*(self.order_keys(rows, f) for f in range(scores)), classes, *weights)


class Agreement(RankKernel):
    """Kendall's tau of (x, y), or the concordance of (time, risk, a baseline's risk, event)."""

    degrees = (2,)
    joins_cells = False

    def __init__(
        self, name: str, measure: Measure, paired: bool = False, events: bool = False
    ) -> None:
        self.name = f"{name} difference" if paired else name
        self.measure, self.orders = measure, 2 + paired
        orders: tuple[Role, ...] = ("order",) * self.orders  # type: ignore[assignment]
        self.roles = (*orders, "class") if events else orders
        self.bounds = (0.0 if measure == "concordance" and not paired else -1.0, 1.0)

    def exact(self) -> Algorithm:
        return Plane(self._table, self.measure, self.orders - 1)

    def _table(self, k: int, rows: Rows) -> Table:
        active = np.ones(len(rows[0]), bool)
        if len(rows) > self.orders:
            events = rows[-1]
            active = np.asarray(events == 1)
            if (wrong := ~active & (events != 0)).any():
                raise ValueError(
                    f"event holds {events[wrong][0].item()!r}; it must be boolean, or 1 for an "
                    "event and 0 for a censored time"
                )
        return (*(self.order_keys(rows, f) for f in range(self.orders)), active)
