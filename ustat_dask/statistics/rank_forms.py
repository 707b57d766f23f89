"""The rank statistics of a table's columns. They only ever sort, so they need no kernel."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Literal, Self

import numpy as np

from .._utils.errors import Undefined
from ..inference.statistic import Statistic
from ..kernels.contract import Exact
from ..kernels.ranks import Orders
from ..samples.rows import Rows
from ..samples.sample import Sample, with_roles
from ..samples.values import Role, plain_label

_ROLES: dict[str, Role] = {"y_true": "class", "event": "class", "sample_weight": "weight"}
"""Every other argument is only compared."""


class OfTable(Statistic):
    form: ClassVar[Literal["increasing", "agreement"]]
    bounds = (0.0, 1.0)
    orders = Orders()

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        """`arguments` names the table's fields. With a baseline it is a paired difference."""
        self.name, self.arguments, self.paired = name, list(arguments), "baseline" in arguments
        self.weighted = "sample_weight" in arguments
        if self.paired:
            self.name, self.bounds = f"{name} difference", (-1.0, 1.0)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        roles = [_ROLES.get(argument, "order") for argument in self.arguments]
        bound = [with_roles(table, roles) for table in samples]
        return self.replaced(orders=Orders.of(bound)), bound

    def exact(self) -> Exact:
        return self.orders.exact(self.form)

    def _field(self, rows: Rows, argument: str) -> np.ndarray:
        return rows[self.arguments.index(argument)]


class ClassOrder(OfTable):
    """The AUC or the VUS. Its samples are the classes of the table."""

    form = "increasing"

    def __init__(self, name: str, arguments: Sequence[str], labels: Sequence[Hashable]) -> None:
        super().__init__(name, arguments)
        self.labels, self.degrees = list(map(plain_label, labels)), (1,) * len(labels)
        self.sample_names = tuple(f"the class {label!r} of y_true" for label in self.labels)

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        labels = self._field(rows, "y_true")
        classes = np.asarray(labels == self.labels[1]).view(np.uint8)
        for index, label in enumerate(self.labels[2:], 2):
            classes[labels == label] = index
        if not self.weighted:
            return {"classes": classes}
        weights = self._field(rows, "sample_weight").astype(np.float64, copy=False)
        return {"classes": classes, "weights": weights}


class TauA(OfTable):
    """The mean of sign(x - x') sign(y - y')."""

    form = "agreement"
    degrees = (2,)
    bounds = (-1.0, 1.0)


class TauB(TauA):
    """Tau-a, over the root of the shares of the pairs that are untied in x and in y."""

    column_names = ("value", "pairs", "untied")

    def finalize(self, means: np.ndarray) -> np.ndarray:
        signs, untied_x, untied_y = means.T
        if not untied_x.all() or not untied_y.all():
            raise Undefined(f"{'y' if untied_x.all() else 'x'} is constant, so tau-b is undefined")
        return signs / np.sqrt(untied_x * untied_y)

    def gradient(self, means: np.ndarray) -> np.ndarray:
        (_, untied_x, untied_y), tau = means.T, self.finalize(means)
        by_signs = 1 / np.sqrt(untied_x * untied_y)
        return np.column_stack([by_signs, -tau / 2 / untied_x, -tau / 2 / untied_y])


class Concordance(OfTable):
    """Risk should fall as time rises, so Harrell's C is (1 - signs / comparable pairs) / 2."""

    form = "agreement"
    degrees = (2,)
    column_names = ("value", "pairs")

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        if "event" not in self.arguments:
            return {}
        events = self._field(rows, "event")
        active = np.asarray(events == 1)
        if (wrong := ~active & (events != 0)).any():
            raise ValueError(
                f"event holds {events[wrong][0].item()!r}; it must be boolean, or 1 for an "
                "event and 0 for a censored time"
            )
        return {"active": active}

    def finalize(self, means: np.ndarray) -> np.ndarray:
        signs, pairs = means.T
        if not pairs.all():
            raise Undefined(
                "no pair is comparable, so the concordance is undefined: "
                "it needs an event before another row's time"
            )
        return ((0 if self.paired else pairs) - signs) / (2 * pairs)

    def gradient(self, means: np.ndarray) -> np.ndarray:
        signs, pairs = means.T
        return np.column_stack([-1 / (2 * pairs), signs / (2 * pairs**2)])
