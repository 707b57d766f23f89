"""`Statistic`: a rank statistic that one function defines, and that has every option."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self, TypedDict, Unpack, get_args

import numpy as np

from .._utils.aliases import Array, Dims, Keys, Scores, Seed, Table
from .._utils.messages import listed
from ..designs.exact.base import Exact
from ..designs.exact.swept import BySweep
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..designs.sorted.chain import Chain
from ..engine.plan import Plan
from ..inference.result import Result
from ..ranks.keys import order_keys
from ..ranks.sorted_rows import Function
from ..ranks.sweep import COLUMN, Sweep
from ..samples.layout import LabelCounts
from ..samples.rows import Rows
from ..samples.sample import Sample
from ..samples.tags import CrossedIds
from ..samples.values import Role
from . import rank_plans
from .arguments import Options
from .one_table import check_given
from .public import REASONS, Declared, check_refused
from .rank_forms import ClassOrder

InputRole = Literal["order", "number", "binary", "class"]
_ROLES: dict[str, Role] = {
    "order": "order",
    "number": "number",
    "binary": "class",
    "class": "class",
}
_REFUSES = {"between": REASONS["no tuples"]}


class ScoreOptions(TypedDict, total=False):
    """The options of a statistic of scores, as `auc` describes them."""

    data: Table | None
    sample_weight: Array | None
    baseline: Array | None
    design: Design | str | None
    tolerance: float | None
    rng: Seed
    groupby: Keys | None
    within: Keys | None
    average: Average | None
    cluster: Array | CrossedIds | Literal[False] | None
    serial: bool | Array
    influence: bool
    nan_policy: str
    dim: Dims
    preserve_dims: Dims
    progress: bool | None


def check_options(name: str, options: Mapping[str, object]) -> None:
    if unknown := options.keys() - ScoreOptions.__annotations__.keys():
        known = listed(ScoreOptions.__annotations__, 20)
        raise TypeError(f"{name} has no option {listed(unknown)}; it takes {known}")


@dataclass(frozen=True, eq=False)
class Statistic:
    """A rank statistic of your own. Call it as you call `auc`, with its inputs and any options.

    One function defines it, the sweep. From that it gets weights, several scores and a baseline,
    groups, clusters, time order and influence values, on data of any size.
    `ustat_dask.testing.check_statistic` checks the sweep.

    Parameters
    ----------
    name : str
        What its results are called.
    sweep : callable
        It takes a `SortedRows`, and returns two arrays with an entry for each row: the statistic's
        value, and the row's influence value. That is the value's derivative by the logarithm of the
        row's weight. It must work row by row, and learn of other rows only by `sums` and `totals`.
        The scale of the weights must not matter.
    inputs : mapping
        The names of its columns, in the order of a call, each with a role. The last is the score,
        by which the rows are sorted: "order" if it is only compared, or "number" if the sweep reads
        it too. The others are "number", and at most one of two labels, which the sweep reads as 0
        and 1. That is "binary" if the share of each label is part of the data, and "class" if the
        statistic does not depend on it.
    bounds : (float, float), optional
        The range of the statistic, to which its intervals are clipped.
    undefined : str, optional
        Why the sweep can give NaN, for the message.

    Examples
    --------
    The mean of x, weighted by the rows' midranks in a score:

    >>> def sweep(rows):
    ...     w, x = rows.weight, rows["x"]
    ...     mass, moment = rows.sums(w, w * x)
    ...     rank = mass.below + mass.tied / 2
    ...     (total,) = rows.totals(w * x * rank)
    ...     value, pairs = total / (mass.total**2 / 2), mass.total**2 / 2
    ...     moved = x * rank + moment.above + moment.tied / 2 - value * mass.total
    ...     return value, w * moved / pairs
    >>> tilted = ud.Statistic("tilted mean", sweep, {"x": "number", "score": "order"})
    >>> tilted([1, 1, 5, 5], [1, 2, 3, 4]).estimate
    4.0
    """

    name: str
    sweep: Function
    inputs: Mapping[str, InputRole]
    _: KW_ONLY
    bounds: tuple[float, float] = (-math.inf, math.inf)
    undefined: str = "its sweep gives NaN"

    def __post_init__(self) -> None:
        if not callable(self.sweep):
            raise TypeError(f"sweep must be a function of rows, not a {type(self.sweep).__name__}")
        if not isinstance(self.inputs, Mapping):
            raise TypeError(
                "inputs maps each name to a role, as in {'y': 'binary', 'score': 'order'}"
            )
        if not self.bounds[0] < self.bounds[1]:
            raise ValueError(f"bounds must be (low, high), not {self.bounds}")
        *others, last = [str(role) for role in self.inputs.values()] or [""]
        if strange := set(self.inputs.values()) - set(get_args(InputRole)):
            raise ValueError(f"the roles are {listed(get_args(InputRole))}, not {listed(strange)}")
        if last not in ("order", "number") or "order" in others:
            raise ValueError("the last input is the score, and only it can have the role 'order'")
        if len(others) - others.count("number") > 1:
            raise ValueError("only one input can be 'binary' or 'class'; make the others 'number'")
        if taken := self.inputs.keys() & {*ScoreOptions.__annotations__, "pos_label", "between"}:
            raise ValueError(f"an input cannot be named {listed(taken)}, as an option is")

    def __call__(
        self, *columns: Scores, pos_label: Hashable = None, **options: Unpack[ScoreOptions]
    ) -> Result:
        """Compute the statistic.

        Parameters
        ----------
        *columns : array
            One for each input, or its name beside `data`. They may be given by keyword too. The
            score may be several, as for `auc`.
        pos_label : hashable, optional
            Of an input of two labels, the one that counts as 1, as for `auc`.
        **options
            Those of `auc`: `data`, `sample_weight`, `baseline`, `groupby`, `within`, `average`,
            `cluster`, `serial`, `influence`, `nan_policy`, `dim`, `preserve_dims` and `progress`.

        Returns
        -------
        Result
            The value with its standard error.

        Examples
        --------
        >>> def sweep(rows):
        ...     total, mass = rows.totals(rows.weight * rows["x"], rows.weight)
        ...     return total / mass, rows.weight * (rows["x"] - total / mass) / mass
        >>> mean = ud.Statistic("mean", sweep, {"x": "number"})
        >>> mean([1, 2, 4, 8], groupby=[0, 0, 1, 1]).estimate.values
        array([1.5, 6. ])
        """
        return self._plan(*columns, pos_label=pos_label, **options).run()

    @property
    def _declared(self) -> Declared:
        return Declared(self._plan, _REFUSES)

    def _as_sweep(self) -> Sweep:
        *others, score = self.inputs
        read = score if self.inputs[score] == "number" else None
        return Sweep(self.sweep, self.undefined, tuple(others), read)

    def _plan(
        self, *columns: Scores, pos_label: Hashable = None, **options: object
    ) -> Plan[Result]:
        check_refused(self.name, _REFUSES, options)
        given: dict[str, object] = dict(zip(self.inputs, columns))
        given |= {name: options.pop(name) for name in self.inputs.keys() - given & options.keys()}
        if len(columns) > len(self.inputs) or len(given) < len(self.inputs):
            raise TypeError(f"{self.name} takes the inputs {listed(self.inputs)}")
        check_options(self.name, options)
        check_given(**given)
        *others, score = self.inputs
        named = {score: given[score], "baseline": options.get("baseline")}
        named |= {own: given[own] for own in others}
        named["sample_weight"] = options.get("sample_weight")
        numbers = [name for name, role in self.inputs.items() if role in ("order", "number")]
        table = rank_plans.ScoreTable(named, score, Options.of(options), numbers)
        statistic = SweepOfTable(self, table.arguments, table.models)
        if not statistic.labelled and pos_label is not None:
            raise TypeError(f"{self.name} has no input of two labels, so it takes no pos_label")
        if not statistic.labelled:
            return table.plan(statistic)
        return table.plan(table.with_two_classes(statistic, pos_label))


class SweepOfTable(ClassOrder):
    """A `Statistic` on the columns of one call."""

    def __init__(
        self, definition: Statistic, arguments: Sequence[str], models: Sequence[Hashable]
    ) -> None:
        *others, score = roles = dict(definition.inputs)
        self.bounds, self.degrees = definition.bounds, (1,)
        self.roles = {name: _ROLES[role] for name, role in roles.items()}
        self.roles |= {"baseline": self.roles[score]}
        self.labelled = next((own for own in others if roles[own] != "number"), "")
        self.counted_input = self.labelled if "binary" in roles.values() else None
        self._scores = [f for f, own in enumerate(arguments) if own in (score, "baseline")]
        self._sweep = definition._as_sweep()
        self._sweep.check()
        super().__init__(definition.name, arguments, models)

    def of_classes(self, labels: Sequence[Hashable], counts: LabelCounts = ()) -> Self:
        both = super().of_classes(labels, counts)
        return both if self.counted_input is None else self.replaced(labels=both.labels)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        if self.turned and self._sweep.score is not None:
            raise ValueError(
                f"the scorer hands over the scores of {self.labels[0]!r}, but {self.name} reads "
                f"those of {self.labels[1]!r}; pass that as pos_label to make_scorer"
            )
        return super().bind(samples)

    def exact(self) -> Exact:
        keys = self.orders.keys if self._sweep.score is None else self._float_keys
        return BySweep(keys, len(self._scores), chain=Chain([self._sweep] * len(self._scores)))

    def _float_keys(self, rows: Rows) -> list[np.ndarray]:
        return [order_keys(rows[f], np.dtype(float), self.name) for f in self._scores]

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        found = {COLUMN + name: self._field(rows, name) for name in self._sweep.inputs}
        found |= {"classes": np.zeros(len(rows[0]), np.uint8), **self.weights_of(rows)}
        if self.labelled:
            found[COLUMN + self.labelled] = classes = self._classes(rows)
            found |= {"classes": classes} if self.counted_input is None else {}
        return found
