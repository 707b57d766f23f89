"""A statistic of a digest: its entries are weighted rows, and its buckets are their clusters."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Values
from .._utils.errors import InputError, Option, Undefined
from .._utils.messages import counted, listed
from ..inference.frames import with_keys_indexed
from ..inference.no_association import of_two_classes
from ..inference.result import Result
from .cells import BUCKETS, CELLS_A_GROUP, side_by_side
from .columns import Columns, Key
from .table import Thinned

_Answer = TypeVar("_Answer")


class Entries:
    """The arguments of a statistic, and what it would have reported of the rows themselves."""

    def __init__(
        self,
        columns: Columns,
        table: Thinned,
        dropped: int,
        models: Hashable | Sequence[Hashable] | None,
        baseline: Hashable,
        groupby: Hashable | Sequence[Hashable] | None,
    ) -> None:
        if not table.rows.sum(axis=0).all():
            lacking = "positive" if table.rows[:, 0].any() else "negative"
            raise Undefined(f"the digest has no {lacking} row; merge it with one that has")
        self._columns, self._table, self._dropped = columns, table, dropped
        baselines = _chosen("baseline", baseline, columns.models, [])
        others = [own for own in columns.models if own not in baselines]
        if not (names := _chosen("models", models, columns.models, others)):
            raise InputError("the digest has no model to set against the ", Option("baseline"))
        keys = {
            key.name: _labels(key, own) for key, own in zip(columns.groupby, table.labels.columns)
        }
        self._keys = {
            name: keys[name] for name in _chosen("groupby", groupby, list(keys), list(keys))
        }
        each = [table.models[columns.models.index(name)] for name in (*names, *baselines)]
        self._cells, self._scores, self._weights = side_by_side(each)
        self._groups, self._classes = self._cells // CELLS_A_GROUP, self._cells % 2
        named = [pd.Series(own, name=name) for own, name in zip(self._scores, (*names, *baselines))]
        several = columns.several if models is None else isinstance(models, list | tuple)
        several &= len(names) > 1 or not baselines
        self._y_score = dict(zip(names, named)) if several else named[0]
        self._options: dict[str, object] = {
            "sample_weight": self._weights,
            "cluster": self._cells // 2 % BUCKETS,
            "baseline": named[-1] if baselines else None,
            "groupby": {name: own.take(self._groups) for name, own in self._keys.items()} or None,
            "progress": False,
        }

    def call(self, statistic: Callable[..., _Answer], **options: object) -> _Answer:
        return statistic(self._classes, self._y_score, **self._options, **options)

    @property
    def _units(self) -> str:
        buckets = counted(len(np.unique(self._cells // 2 % BUCKETS)), "bucket")
        return f"{buckets} of {'clusters' if self._columns.cluster else 'rows'}"

    @property
    def _omitted(self) -> str:
        return f"{counted(self._dropped, 'row')} with a gap" if self._dropped else ""

    def _places(self, like: Values) -> np.ndarray:
        """Where each of the digest's groups stands in a result. One without weight has no place."""
        if not isinstance(like, xr.DataArray) or not like.ndim:
            return np.zeros(len(self._table.rows), int)
        found = like.get_index(like.dims[0])
        theirs = [found.get_level_values(level) for level in range(found.nlevels)]
        return _plainly(theirs).get_indexer(_plainly(list(self._keys.values())))

    def _sums(self, like: Values, by_group: np.ndarray) -> np.ndarray:
        places, sums = self._places(like), np.zeros((np.size(like) + 1, 2), by_group.dtype)
        np.add.at(sums, places, by_group)
        return sums[:-1]

    def _counts(self, of_entries: Mapping[str, Values]) -> dict[str, Values]:
        like = of_entries["n"]
        negatives, positives = self._sums(like, self._table.rows).T
        counts = {"n": negatives + positives, "negatives": negatives, "positives": positives}
        return {name: _shaped(own, like) for name, own in counts.items() if name in of_entries}

    def of_rows(self, result: Result) -> Result:
        """The result with the counts of the rows, in place of those of the entries."""
        rows = self._sums(result.counts["n"], self._table.rows).astype(object)
        rows = rows if len(result.sizes) == 2 else rows.sum(axis=1, keepdims=True)
        tuples = int(rows.prod(axis=1).sum())
        return replace(
            result,
            counts=self._counts(result.counts),
            sizes=tuple(rows.sum(axis=0)),
            n_tuples=tuples,
            n_total=tuples,
            design="digest",
            _units=self._units,
            _omitted=self._omitted,
            _null_error=self._null_error(result) if result.kernel == "auc" else result._null_error,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def _null_error(self, result: Result) -> Values:
        """The AUC's error under no association. It depends on the rows that the entries join."""
        like = result.counts["n"]
        count, places = np.size(like), self._places(like).take(self._groups)
        masses = np.bincount(2 * places + self._classes, self._weights, 2 * count).reshape(-1, 2)
        squares = (self._sums(like, self._table.squares) / masses**2).sum(axis=1)
        shares, errors = pd.Series(self._weights / masses.sum(axis=1)[places]), []
        for scores in self._scores:
            cubes = (shares.groupby([places, scores], sort=False).sum() ** 3).groupby(level=0).sum()
            rows = self._sums(like, self._table.rows).sum(axis=1)
            errors.append(np.sqrt(np.fmax(of_two_classes(1 - cubes.to_numpy(), rows, squares), 0)))
        return _shaped(np.column_stack(errors), result.estimate)

    def curve_of_rows(self, curve: xr.Dataset) -> xr.Dataset:
        counts = self._counts({str(name): own for name, own in with_keys_indexed(curve).items()})
        curve = curve.drop_vars("clusters", errors="ignore")
        curve = curve.assign({name: curve[name].copy(data=own) for name, own in counts.items()})
        omitted = {"omitted": self._omitted} if self._dropped else {}
        return curve.assign_attrs(error_from=self._units, **omitted)


def _plainly(keys: Sequence[pd.Index]) -> pd.MultiIndex:
    """A curve has its times without their zone."""
    zoned = (own.tz_convert(None) if getattr(own, "tz", None) else own for own in keys)  # type: ignore[attr-defined]
    return pd.MultiIndex.from_arrays(list(zoned))


def _shaped(values: np.ndarray, like: Values) -> Values:
    if isinstance(like, xr.DataArray):
        return like.copy(data=values.reshape(like.shape))
    return values.item()


def _labels(key: Key, values: np.ndarray) -> pd.Index:
    if key.zone is None:
        return pd.Index(values)
    return pd.DatetimeIndex(values).tz_localize("UTC").tz_convert(key.zone)


def _chosen(
    option: str, given: object, held: Sequence[Hashable], default: list[Hashable]
) -> list[Hashable]:
    if given is None:
        return default
    names = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, Hashable) for name in names):
        raise TypeError(f"{option} takes names that the digest has, not a {type(given).__name__}")
    if absent := [name for name in names if name not in held]:
        raise InputError(
            Option(option), f" names {listed(absent)}, but the digest has {listed(held) or 'none'}"
        )
    return list(dict.fromkeys(names))
