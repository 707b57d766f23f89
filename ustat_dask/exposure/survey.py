"""The consumption survey as a sample whose faults are told by food."""

import math
import os
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from .._utils.aliases import Array
from .._utils.hashing import combined
from .._utils.messages import listed
from ..io import opening, stores
from ..samples.fields import as_fields, check_lengths
from ..samples.frames import adapted
from ..samples.indexes import check_indexes
from ..samples.keys import key_name
from ..samples.rows import ZEROS_MASKED, Cleaner, Rows, join
from ..samples.sample import Extras, Sample, check_field
from ..samples.tags import ONE_ID, as_ids, id_tags, own_tags
from ..samples.values import Role, check_kind, plain

_NAME = "the survey"
_BODY, _WEIGHTS = "body_weight", "weights"


@dataclass(frozen=True)
class SurveyColumn:
    title: str
    field: int
    place: int | None
    """Among the columns of the field, if it has several."""
    positive: bool = False


@dataclass(frozen=True)
class SurveyCleaner(Cleaner):
    """A cleaner that gives a field for each food, and the "body" weight. None is all ones."""

    columns: tuple[SurveyColumn | None, ...] = ()
    stratified: bool = False
    group: tuple[Hashable, ...] | None = None
    shows_keys: bool = False

    def __call__(self, start: int, fields: Sequence[Sequence[Any]]) -> Rows:
        self.check_alignment(fields)
        ones = np.ones(sum(len(piece) for piece in fields[0]), np.uint8)
        *foods, body, weights = (
            ones if c is None else join(list(self._checked(c, start, fields[c.field])))
            for c in self.columns
        )
        keys, ids = (
            [self._key(f, start, fields[f]) for f, own in enumerate(self.roles) if own == role]
            for role in ("class", "id")
        )
        for key, label in zip(keys, self.group or ()):
            weights = weights * (key == label)
        named = {"body": body, "weight": weights}
        if self.shows_keys:
            named |= {key_name(place): key for place, key in enumerate(keys)}
        if self.tag is not None:
            tags = ids or [own_tags(np.arange(start, start + len(ones), dtype=np.uint64), 0)]
            if self.stratified:  # surveys number their clusters anew in each stratum
                tags = [combined([id_tags(keys[-1], "strata")[0], *tags])]
            named["tags"] = tags[0]
        return Rows(foods, **named)

    def _key(self, f: int, start: int, pieces: Sequence[object]) -> np.ndarray:
        values, missing = self._column(f, pieces)
        if missing is not None:
            name, row = self.field_names[f], start + missing.argmax()
            if self.zeros_masked[f]:
                raise ValueError(f"{name} {ZEROS_MASKED}")
            raise ValueError(f"{name} has a NaN or missing value in row {row}")
        return values.reshape(len(values))

    def _checked(
        self, column: SurveyColumn, start: int, pieces: Sequence[Any]
    ) -> Iterator[np.ndarray]:
        for piece in pieces:
            if column.place is not None:
                piece = getattr(piece, "iloc", piece)[:, column.place]
            values, missing = plain(piece, "number", column.title)
            values = values.reshape(len(values))
            if missing is not None and self.zeros_masked[column.field]:
                raise ValueError(f"{column.title} {ZEROS_MASKED}")
            faults = {} if missing is None else {"a NaN or missing value": missing}
            if len(values) and not faults and not 0 < values.min() <= values.max() < np.inf:
                faults = {
                    "a negative value": values < 0,
                    "an infinite value": np.isinf(values),
                    "a 0": (values == 0) & column.positive,
                }
            for fault, where in faults.items():
                if np.any(where):
                    raise ValueError(f"{column.title} has {fault} in row {start + where.argmax()}")
            start += len(values)
            yield values


@dataclass(frozen=True, eq=False)
class Survey(Sample):
    foods: tuple[Hashable, ...] = ()
    columns: tuple[SurveyColumn | None, ...] = ()
    """The foods, the body weights and the survey weights."""
    dim: Hashable = None
    group: tuple[Hashable, ...] | None = None
    """If given, consumers with other values of the keys of `groupby` have the weight 0."""
    shows_keys: bool = False
    """If so, its rows have the values of the keys."""

    @property
    def stratified(self) -> bool:
        """Whether it has strata, which are then its last key."""
        return len(self.keys) > len(self.groupby)

    @cached_property
    def cleaner(self) -> Cleaner:
        names = tuple(field.name for field in self.stored)
        masked = tuple(field.zeros_masked for field in self.stored)
        roles: list[Role] = ["number" for _ in self.fields]
        roles += ["id" if own is self.ids else "class" for own in self.stored[len(roles) :]]
        return SurveyCleaner(
            self.name,
            names,
            tuple(roles),
            False,
            masked,
            tag=self.tag,
            columns=self.columns,
            stratified=self.stratified,
            group=self.group,
            shows_keys=self.shows_keys,
        )


def with_groups(survey: Survey, keys: Mapping[Hashable, object]) -> Survey:
    fields = []
    for name, key in keys.items():
        dim = survey.dim if hasattr(key, "dims") else None
        fields += as_fields([key], [f"groupby ({name!r})"], dim, _NAME)
        check_field(fields[-1], "class")
    grouped = replace(survey, keys=(*fields, *survey.keys), groupby=tuple(keys))
    check_lengths(grouped.stored, _NAME)
    check_indexes([field.data for field in grouped.stored], _NAME)
    return grouped


def opened_table(consumption: Array) -> Array:
    if isinstance(consumption, str | os.PathLike):
        consumption = opening.open(consumption)
    elif isinstance(consumption, zarr.Group):
        consumption = stores.lazy(consumption, _NAME)
    return adapted(consumption, _NAME)


def as_survey(
    consumption: Any,
    measured: Sequence[Hashable],
    foods: Any,
    body_weight: Any,
    weights: Any,
    cluster: Any,
    strata: Any,
) -> Survey:
    """The survey, from an `opened_table`."""
    extras = {_BODY: body_weight, _WEIGHTS: weights}
    items, places, dim = _parts(consumption, measured)
    named = {option: key for option, key in extras.items() if isinstance(key, str)}
    for option, key in named.items():
        if key not in places and key in getattr(consumption, "coords", ()):
            extras[option] = consumption.coords[key]
        elif key not in places:
            raise ValueError(f"{option}: {_NAME} has no column {key!r}, only {listed(places, 30)}")
    reserved = list(named.values())
    listed_names = isinstance(cluster, list | tuple) and 0 < len(cluster) <= len(places)
    if listed_names and all(isinstance(key, str) and key in places for key in cluster):
        raise ValueError(f"cluster names the columns {listed(cluster)}, but {ONE_ID}")
    reserved += [key for key in (cluster, strata) if isinstance(key, str) and key in places]
    if isinstance(cluster, str):
        cluster = column_of(consumption, "cluster", cluster)
    if isinstance(strata, str):
        strata = column_of(consumption, "strata", strata)
    foods = _foods(list(places), foods, reserved, measured)
    titles = {food: f"{_NAME}, food {food!r}" for food in foods}
    titles |= {key: f"{option} ({key!r})" for option, key in named.items() if key in places}
    if hasattr(consumption, "columns"):  # one field, so that a partition is read once
        items, places = [consumption[list(titles)]], {k: (0, at) for at, k in enumerate(titles)}
    used = list(dict.fromkeys(places[key][0] for key in titles))
    items = [items[field] for field in used]
    columns: list[SurveyColumn | None] = []
    names = [_NAME] * len(items)
    for option, key in [*(("food", food) for food in foods), *extras.items()]:
        if option == "food" or isinstance(key, str):
            field, place = used.index(places[key][0]), places[key][1]
            names[field] = titles[key] if place is None else _NAME
            columns.append(SurveyColumn(titles[key], field, place, option == _BODY))
        elif key is None:
            columns.append(None)
        elif np.isscalar(key):
            raise TypeError(
                f"{option} must be a column's name or one value a consumer, not {key!r}"
            )
        else:
            columns.append(SurveyColumn(option, len(items), None, option == _BODY))
            items.append(key)
            names.append(option)
    if strata is not None:
        items, names = [*items, as_ids(strata)], [*names, "strata"]
    if cluster is not None:
        items, names = [*items, as_ids(cluster)], [*names, "cluster"]
    fields = as_fields(items, names, dim, _NAME)
    for column in filter(None, columns):
        _check_type(column, fields[column.field])
    survey = Survey(_NAME, tuple(fields), True, foods=tuple(foods), columns=tuple(columns), dim=dim)
    return Extras(within=[] if strata is None else [strata], ids=cluster).set_apart(survey)


def column_of(consumption: Any, option: str, name: str) -> Array:
    names = [*getattr(consumption, "columns", ()), *getattr(consumption, "data_vars", ())]
    if name not in names and name not in getattr(consumption, "coords", ()):
        raise ValueError(f"{option}: {_NAME} has no column {name!r}, only {listed(names, 30)}")
    return consumption[name]


def _check_type(column: SurveyColumn, field: Any) -> None:
    if column.place is None and math.prod(field.row_shape) != 1:
        raise ValueError(f"{column.title} has values of shape {field.row_shape} for each consumer")
    dtype = field.dtypes[(column.place or 0) if field.columns else 0]
    if isinstance(dtype, np.dtype) and dtype.kind not in "OT":
        check_kind(dtype, "number", column.title)
    elif isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
        raise TypeError(f"{column.title} holds text or categories; foods=[...] picks the foods")


def _parts(
    consumption: object, measured: Sequence[Hashable]
) -> tuple[list[Any], dict[Hashable, tuple[int, int | None]], Hashable | None]:
    """The table's arrays, each name's array and column, and the dimension of the consumers."""
    items: list[Any] = []
    places: list[tuple[Hashable, tuple[int, int | None]]] = []
    dims = set()
    if isinstance(consumption, xr.DataArray | xr.Dataset):
        whole = isinstance(consumption, xr.DataArray)
        for key, array in {None: consumption}.items() if whole else consumption.data_vars.items():
            labels = {d: array[d].values.tolist() for d in _food_dims(array, measured)}
            if len(labels) == 1:
                ((across, names),) = labels.items()
                places += [(name, (len(items), at)) for at, name in enumerate(names)]
                dims |= set(array.dims) - {across}
            elif whole:
                raise ValueError(
                    f"{_NAME} has the dimensions {listed(array.dims)}; it needs two, one of them "
                    f"with the foods ({listed(measured)}) as its coordinate"
                )
            else:
                places.append((key, (len(items), None)))
                dims |= set(array.dims) if key in measured else set()
            items.append(array)
        if len(dims) > 1:
            raise ValueError(f"the foods of {_NAME} must lie on one dimension, not {listed(dims)}")
    elif isinstance(consumption, pd.DataFrame) or (
        hasattr(consumption, "columns") and hasattr(consumption, "divisions")
    ):
        places = [(key, (0, at)) for at, key in enumerate(consumption.columns)]
    else:
        raise TypeError(
            f"{_NAME} must name its foods: pass a table (pandas, Dask, polars, Arrow), an xarray "
            f"Dataset or a Zarr group, not a {type(consumption).__name__}"
        )
    if repeated := [key for key, n in Counter(key for key, _ in places).items() if n > 1]:
        raise ValueError(f"{_NAME} has more than one column named {listed(repeated)}")
    return items, dict(places), next(iter(dims), None)


def _food_dims(array: Any, measured: Sequence[Hashable]) -> list[Hashable]:
    labelled = [dim for dim in array.dims if dim in array.indexes and array.ndim == 2]
    return [dim for dim in labelled if any(food in array.indexes[dim] for food in measured)]


def _foods(
    columns: list[Hashable], chosen: Any, reserved: list[str], measured: Sequence[Hashable]
) -> list[Hashable]:
    if isinstance(chosen, str):
        raise TypeError(f"foods must be a list of names, not {chosen!r}")
    foods = [c for c in columns if c not in reserved] if chosen is None else list(chosen)
    if absent := [food for food in foods if food not in columns]:
        raise ValueError(f"foods: {_NAME} lacks {listed(absent)}; it has {listed(columns, 30)}")
    if len({*foods, *reserved}) < len(foods) + len(reserved):
        raise ValueError(
            f"a column is given twice among foods, {_BODY} and {_WEIGHTS}, or as cluster or strata"
        )
    if absent := [food for food in measured if food not in foods]:
        raise ValueError(
            f"there are measurements of {listed(absent, 30)}, which {_NAME} lacks; "
            f"its foods are {listed(foods, 30)}"
        )
    return foods
