"""The variables that the flags of `ustat run` pick from a store or a file."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import xarray as xr

from .._utils.aliases import Array
from .._utils.messages import listed
from ..io import stores
from ..io.catalogue import Catalogue, catalogue_at
from ..io.filters import Filters, parsed
from ..io.names import unused
from ..io.tables.text import Spelling
from ..kernels.registry import BUILT_IN
from ..samples.features import as_features
from ..samples.labels import SEVERAL_KEYS
from ..statistics.parser import SPELLING

_ROLES = (
    "by",
    "value",
    "score",
    "against",
    "baseline",
    "weight",
    "cluster",
    "crossed",
    "serial",
    "groupby",
    "within",
    "between",
)
"""The flags that name variables."""
_OWN_DIMS = {
    "roc_curve": ["fpr", "tpr", "threshold", "rate"],
    "pr_curve": ["recall"],
    "survival_auc": ["horizon"],
    "correlation": ["x", "y"],
}


class Source(NamedTuple):
    name: str
    """Free of credentials."""
    values: tuple[Array, ...]
    roles: Mapping[str, Sequence[xr.DataArray]] = {}
    """The variables of each flag that names some."""

    @property
    def scores(self) -> Sequence[xr.DataArray]:
        return self.roles.get("score", ())

    @property
    def models(self) -> xr.DataArray | dict[str, xr.DataArray]:
        """One score is no list of models."""
        return self.scores[0] if len(self.scores) == 1 else self.named("score")

    @property
    def by(self) -> xr.DataArray | None:
        return self.one("by")

    @property
    def baseline(self) -> xr.DataArray | None:
        return self.one("baseline")

    @property
    def weight(self) -> xr.DataArray | None:
        return self.one("weight")

    @property
    def sample(self) -> Array | tuple[Array, ...]:
        """The source's fields, as a kernel takes it."""
        fields = *self.values, *self.scores, *self.roles.get("baseline", ())
        return fields if len(fields) > 1 else fields[0]

    def one(self, role: str) -> xr.DataArray | None:
        return next(iter(self.roles.get(role, ())), None)

    def named(self, role: str) -> dict[str, xr.DataArray]:
        return {str(column.name): column for column in self.roles.get(role, ())}

    def as_features(self, role: str = "value") -> "Source":
        """The source with a flag's columns as one matrix, for a kernel that takes just that."""
        fields = self.roles.get(role, ())
        if len(fields) < 2 or any(field.ndim != 1 for field in fields):
            return self._replace(values=tuple(fields) or self.values)
        if len({field.shape + field.dims for field in fields}) > 1:
            raise ValueError(f"the variables of --{role} do not share one dimension")
        columns: dict[str, object] = {}
        for field in fields:  # a variable may be given twice
            columns[unused(str(field.name), columns)] = field
        return self._replace(values=(cast(Array, as_features(columns, labelled=False)),))


def read_source(source: str, arguments: Namespace) -> Source:
    given = {role: getattr(arguments, role, None) for role in _ROLES}
    given["serial"] = None if given["serial"] is True else given["serial"]
    wanted = {role: [own] if isinstance(own, str) else own or [] for role, own in given.items()}
    for role, part in ("outcome", "values"), ("event", "event"):
        wanted[role] = [own[part] for own in getattr(arguments, "outcome", ()) if part in own]
    catalogue = catalogue_at(source, Spelling.of(**vars(arguments)), filters_of(arguments.where))
    if not isinstance(catalogue, Catalogue):
        array, name = catalogue
        if any(wanted.values()):
            raise ValueError(f"{name!r} is a single array, so it has no variables to name")
        return Source(name, (stores.lazy(array, name),))
    keys = {role: list(map(catalogue.key, names)) for role, names in wanted.items()}
    for role in "score", "groupby", "within", "crossed":
        if twice := {key for key in keys[role] if keys[role].count(key) > 1}:
            raise ValueError(f"--{role} names {listed(sorted(twice))} twice")
    of_labels = arguments.statistic == "silhouette"
    if not keys["value"] and arguments.statistic == "correlation":
        keys["value"] = [key for key in catalogue.candidates() if key not in _all_of(keys)]
    if not keys["value"] and not keys["outcome"] and (of_labels or not keys["score"]):
        keys["value"] = [_only_other(catalogue, _all_of(keys))]
    kernel = BUILT_IN.get(arguments.kernel or arguments.statistic)
    last_may_be_text = "label" in (getattr(kernel, "roles", None) or ()) or arguments.statistic in (
        "trend",
        "agreement",
    )
    numeric = keys["value"][: -1 if last_may_be_text else None]
    numeric += (
        ([] if of_labels else keys["score"]) + keys["against"] + keys["baseline"] + keys["weight"]
    )
    columns = catalogue.read(_all_of(keys), numeric)
    roles = {
        role: [_of_flag(columns[key], role) for key in own] for role, own in keys.items() if own
    }
    return Source(catalogue.name, tuple(roles.get("value", ())), roles)


def filters_of(conditions: Sequence[str]) -> Filters:
    return list(map(parsed, conditions)) or None


def _of_flag(column: xr.DataArray, role: str) -> xr.DataArray:
    """The column, such that a message names its flag and not a function's argument."""
    column = column.copy(deep=False)
    column.encoding = column.encoding | {SPELLING: f"--{role}"}
    return column


def _all_of(keys: Mapping[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(key for own in keys.values() for key in own))


def _only_other(catalogue: Catalogue, named: list[str]) -> str:
    others = [key for key in catalogue.candidates() if key not in named]
    if len(others) != 1:
        held = listed(others, 30)
        raise ValueError(f"{catalogue.name!r} has the variables {held}; pick with --value")
    return others[0]


def group_keys(source: Source, arguments: Namespace) -> dict[str, xr.DataArray]:
    """One that is named like another dimension of the result gains an underscore."""
    taken = [*arguments.preserve, *(["model"] if len(arguments.score) > 1 else [])]
    taken += [SEVERAL_KEYS] if len(arguments.groupby) > 1 else []
    taken += _OWN_DIMS.get(arguments.statistic, [])
    keys: dict[str, xr.DataArray] = {}
    for name, column in source.named("groupby").items():
        keys[unused(name, [*taken, *keys])] = column
    return keys
