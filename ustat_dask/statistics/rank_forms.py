"""The rank statistics of a table's columns. They only ever sort, so they need no kernel."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from .._utils.errors import Undefined
from ..designs.exact.agreement import Agreement
from ..designs.exact.base import Exact, HasExact
from ..designs.exact.increasing import Increasing
from ..designs.exact.sparse import OfSparse
from ..designs.sorted.scheme import Sorted
from ..inference.statistic import BoundStatistic
from ..kernels.ranks import Orders
from ..samples.layout import LabelCounts, rows_with
from ..samples.rows import Rows
from ..samples.sample import Sample, with_roles
from ..samples.values import Role, plain_label

_ROUNDING = 1e-12
"""A share of the weight of all pairs that sums of weights cannot tell from 0."""


class OfTable(BoundStatistic, HasExact):
    sorts: type[Sorted]
    bounds = (0.0, 1.0)
    orders = Orders()
    roles: Mapping[str, Role] = {"y_true": "class", "event": "class"}
    """Every other argument is only compared."""
    turned = False
    """If so, a lower score stands for a higher class."""

    def __init__(
        self, name: str, arguments: Sequence[str], models: Sequence[Hashable] = ()
    ) -> None:
        """`arguments` has the argument behind each field. The scores of `models` share one.

        It ends with "sample_weight" and "between", if those are given.
        """
        self.name, self.arguments, self.models = name, list(arguments), list(models)
        self.apart = "between" in arguments
        self.weighted = "sample_weight" in arguments or self.apart
        if models:
            self.shape, self.axes = (len(models),), (("model", list(models)),)
        if "baseline" in arguments:
            low, high = self.bounds
            self.name, self.bounds = f"{name} difference", (low - high, high - low)
            self.traits = self.traits._replace(paired=True)

    def along(self, dim: str, labels: Sequence[Hashable]) -> None:
        """Give each score a value for each label."""
        self.values_a_score *= len(labels)
        self.shape = (len(labels) * math.prod(self.shape),)
        self.axes = ((dim, list(labels)), *self.axes)

    @property
    def scores(self) -> int:
        """How many there are, with any baseline."""
        return max(len(self.models), 1) + self.traits.paired

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        roles = [self.roles.get(own, "order") for own in self.arguments[: len(samples[0].fields)]]
        bound = [replace(with_roles(table, roles), between_role="id") for table in samples]
        return self.replaced(
            orders=Orders.of(bound)._replace(falling=self.turned),
            subtraction=self._subtraction(bound[0]),
        ), bound

    def _subtraction(self, table: Sample) -> str:
        if not self.traits.paired:
            return ""
        at = self.arguments.index("baseline")  # it follows the scores
        score = "each model" if self.models else table.fields[at - 1].name
        return f"{score} minus {table.fields[at].name}"

    def exact(self) -> Exact:
        exact = self.sorts(*self.orders.read)
        return (self.apart and exact.between()) or exact

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        return self.weights_of(rows) | ({"between": rows.named["between"]} if self.apart else {})

    def _field(self, rows: Rows, argument: str) -> np.ndarray:
        return rows[self.arguments.index(argument)]


class ClassOrder(OfTable):
    """The AUC or the VUS. Its samples are the classes of the table."""

    sorts: type[Sorted] = Increasing
    labelled = "y_true"
    """The argument that holds the labels."""
    labels: list[Hashable]

    def of_classes(self, labels: Sequence[Hashable], counts: LabelCounts = ()) -> Self:
        plain = list(map(plain_label, labels))
        sizes = [f"n_{label}" for label in labels]
        return self.replaced(
            labels=plain,
            class_sizes=tuple(int(sum(rows_with(own, counts))) for own in plain),
            degrees=(1,) * len(plain),
            sample_names=tuple(f"the class {label!r} of {self.labelled}" for label in plain),
            size_names=tuple(sizes) if self.name.startswith("vus") else ("negatives", "positives"),
        )

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        return {"classes": self._classes(rows)} | super().beside_keys(k, rows)

    def _classes(self, rows: Rows) -> np.ndarray:
        labels = self._field(rows, self.labelled)
        classes = np.asarray(labels == self.labels[1]).view(np.uint8)
        for index, label in enumerate(self.labels[2:], 2):
            classes[labels == label] = index
        return classes


class SparseOrder(ClassOrder):
    """The AUC of each column of a sparse matrix. Its score is the number of a row."""

    def __init__(self, matrix: sparse.csc_array, arguments: Sequence[str]) -> None:
        super().__init__("auc", arguments, range(matrix.shape[1]))
        self.matrix = matrix

    def exact(self) -> Exact:
        return OfSparse(matrix=self.matrix)


class OfPairs(OfTable):
    """A statistic whose columns are among those that `dominance.pair_columns` knows."""

    sorts: type[Sorted] = Agreement
    degrees: tuple[int, ...] = (2,)

    def _name_columns(self, *names: str) -> None:
        self.column_names = ("weight", *names) if self.weighted else names
        self.counted_column = 0 if self.weighted else None

    def _named(self, means: np.ndarray) -> dict[str, np.ndarray]:
        """The means by the name of their column. Without weights, every pair weighs 1."""
        columns = dict(zip(self.column_names, np.moveaxis(means, -1, 0)))
        return {"weight": np.ones(means.shape[:-1])} | columns

    def _stacked(self, by_name: dict[str, np.ndarray]) -> np.ndarray:
        zeros = np.zeros_like(by_name["value"])
        return np.stack([by_name.get(name, zeros) for name in self.column_names], axis=-1)

    def _is_empty(self, means: np.ndarray, name: str) -> np.ndarray:
        """Per statistic, whether no pair counts in a column."""
        named = self._named(means)
        return ~(named[name] > _ROUNDING * self.weighted * named["weight"])

    def _within_bounds(self, values: np.ndarray) -> np.ndarray:
        """Sums of weights in two orders round apart."""
        return np.clip(values, *self.bounds) if self.weighted else values


class TauA(OfPairs):
    """The mean of sign(x - x') sign(y - y')."""

    bounds = (-1.0, 1.0)

    def __init__(
        self, name: str, arguments: Sequence[str], models: Sequence[Hashable] = ()
    ) -> None:
        super().__init__(name, arguments, models)
        self._name_columns("value")

    def undefined(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(self._is_empty(means, "weight").any(axis=-1))

    def finalize(self, means: np.ndarray) -> np.ndarray:
        if self.undefined(means).any():
            raise Undefined(f"no pair of rows has any weight, so {self.name} is undefined")
        named = self._named(means)
        return self._within_bounds(named["value"] / named["weight"])

    def gradient(self, means: np.ndarray) -> np.ndarray:
        weight = self._named(means)["weight"]
        return self._stacked({"value": 1 / weight, "weight": -self.finalize(means) / weight})


class AreaApart(ClassOrder, TauA):
    """The AUC of the pairs whose rows differ in a key. Like tau-a, it is a weighted mean."""

    bounds = (0.0, 1.0)


class TauB(OfPairs):
    """Tau-a, over the root of the shares of the pairs that are untied in x and in y."""

    bounds = (-1.0, 1.0)

    def __init__(
        self, name: str, arguments: Sequence[str], models: Sequence[Hashable] = ()
    ) -> None:
        super().__init__(name, arguments, models)
        baseline = ("baseline value", "baseline untied") if self.traits.paired else ()
        self._name_columns("value", "pairs", "untied", *baseline)

    def _constant(self, means: np.ndarray) -> dict[str, np.ndarray]:
        """Per argument and statistic, whether no two rows differ in it."""
        columns = {"x": "pairs", "y": "untied", "baseline": "baseline untied"}
        return {x: self._is_empty(means, own) for x, own in columns.items() if x in self.arguments}

    def undefined(self, means: np.ndarray) -> np.ndarray:
        return np.any(list(self._constant(means).values()), axis=(0, -1))

    def _parts(self, means: np.ndarray) -> tuple[np.ndarray, ...]:
        """The tau of y and that of any baseline, then what each divides its signs by."""
        for argument, constant in self._constant(means).items():
            if constant.any():
                if argument == "y" and self.axes:
                    argument = f"y ({self.axes[0][1][np.argwhere(constant)[0, -1]]!r})"
                raise Undefined(f"{argument} is constant, so tau-b is undefined")
        named = self._named(means)
        root = np.sqrt(named["pairs"] * named["untied"])
        if not self.traits.paired:
            return named["value"] / root, np.zeros(()), root, root
        signs, other = named["baseline value"], np.sqrt(named["pairs"] * named["baseline untied"])
        return (named["value"] + signs) / root, signs / other, root, other

    def finalize(self, means: np.ndarray) -> np.ndarray:
        tau, baseline, *_ = self._parts(means)
        return self._within_bounds(tau - baseline)

    def gradient(self, means: np.ndarray) -> np.ndarray:
        named, (tau, baseline, root, other) = self._named(means), self._parts(means)
        gradient = {
            "value": 1 / root,
            "pairs": (baseline - tau) / 2 / named["pairs"],
            "untied": -tau / 2 / named["untied"],
        }
        if self.traits.paired:
            gradient["baseline value"] = 1 / root - 1 / other
            gradient["baseline untied"] = baseline / 2 / named["baseline untied"]
        return self._stacked(gradient)
