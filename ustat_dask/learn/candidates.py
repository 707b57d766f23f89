"""Scorers, partitions and maps as the columns of one built-in kernel."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._utils.messages import counted, listed
from ..kernels.contract import evaluate
from ..kernels.registry import as_kernel
from ..samples.fields import as_fields, check_lengths, check_same_features
from ..samples.indexes import check_indexes
from ..samples.rows import Picked
from ..samples.sample import Sample, check_field
from ..samples.values import Role, plain
from .comparison import Candidates

_SCORES = "decision_function", "predict_proba", "predict"
_KINDS: dict[str, tuple[tuple[Role, ...], Role, tuple[str, ...]]] = {
    "auc": (("any",), "order", _SCORES),
    "vus": (("any",), "order", _SCORES),
    "kendall": (("any", "order"), "order", _SCORES),
    "scatter": (("vector",), "class", ("predict",)),
    "triplet": (("any", "label"), "vector", ("transform",)),
}
"""Per kernel: the roles of a sample's fields, that of a candidate's output, a model's methods."""


class Judged(Candidates):
    """A candidate that is an array becomes one more field of the samples."""

    def __init__(self, name: str, candidates: Mapping[Hashable, Any], dim: Any) -> None:
        if not isinstance(name, str) or name not in _KINDS:
            raise ValueError(f"kernel must be one of {listed(_KINDS)}, not {name!r}")
        self.kernel, self.name = as_kernel(name), name
        self.column_names = tuple(map(str, candidates))
        self.bounds, self.symmetric = self.kernel.bounds, self.kernel.symmetric
        self.support = self.kernel.support if name == "triplet" else "all"
        self._dim = dim
        self._names = [f"the candidate {key!r}" for key in candidates]
        self._sources = [_source(candidate, _KINDS[name][2]) for candidate in candidates.values()]

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        roles, output, _ = _KINDS[self.name]
        degrees = self.kernel.degrees or (1,) * max(len(samples), 2)
        if len(samples) != len(degrees) or any(len(s.fields) != len(roles) for s in samples):
            rows = "features" if len(roles) == 1 else "the tuple (features, y)"
            cure = "; 'vus' takes more classes" if self.name == "auc" and len(samples) > 2 else ""
            raise ValueError(
                f"to judge by {self.name}, select takes {counted(len(degrees), 'sample')} of "
                f"{rows}, and got {len(samples)}{cure}"
            )
        arrays = [(a, n) for a, n in zip(self._sources, self._names) if not callable(a)]
        if arrays and len(samples) > 1 and any(sample.part is None for sample in samples):
            raise ValueError("an array as a candidate needs samples from split(X, y)")
        extra = [
            as_fields([array], [name], self._dim if hasattr(array, "dims") else None, name)[0]
            for array, name in arrays
        ]
        bound = []
        for sample in samples:
            check_same_features(samples[0].fields[0], sample.fields[0])
            whole = replace(sample, fields=(*sample.fields, *extra))
            whole = replace(whole, roles=(*roles, *[output] * len(extra)))
            check_lengths(whole.stored, sample.name)
            check_indexes([field.data for field in whole.stored], sample.name)
            for field, role in zip(whole.fields, whole.roles):
                check_field(field, role)
            bound.append(whole)
        row_bytes = sum(d * sample.row_bytes for d, sample in zip(degrees, bound))
        places = iter(range(len(roles), len(roles) + len(extra)))
        return self.replaced(
            degrees=degrees,
            traits=self.traits._replace(row_bytes=row_bytes),
            _sources=[own if callable(own) else next(places) for own in self._sources],
            _columns=samples[0].fields[0].columns,
        ), bound

    _columns: Any

    @property
    def batch(self) -> int:
        return 8 * super().batch  # a call of a model costs a good part of a millisecond

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        rows, at, values = [slot.gathered() for slot in slots], np.arange(len(slots[0].at)), []
        for source, name in zip(self._sources, self._names):
            judged = []
            for own in rows:
                made = self._output(source, name, own[0]) if callable(source) else own[source]
                fields = (own[0], made) if self.name == "scatter" else (made, *own[1:2])
                judged.append(Picked(fields, at))
            values.append(evaluate(self.kernel, judged))
        return np.hstack(values)

    def _output(self, function: Callable[[Any], Any], name: str, rows: np.ndarray) -> np.ndarray:
        role = _KINDS[self.name][1]
        rows.flags.writeable = False
        given = rows if self._columns is None else pd.DataFrame(rows, columns=self._columns)
        values, missing = plain(np.asanyarray(function(given)), role, f"the output of {name}")
        if values.shape[:1] != (len(rows),) or (role != "vector" and values.size != len(rows)):
            raise ValueError(f"{name} gave the shape {values.shape} for {len(rows)} rows")
        if missing is not None:
            raise ValueError(f"{name} gave NaN for some row")
        return values.reshape(len(rows), -1) if role == "vector" else values.ravel()


def _source(candidate: Any, methods: Sequence[str]) -> Any:
    """A function of a batch of rows, or an array."""
    if hasattr(candidate, "fit"):
        for method in methods:
            if method == "predict_proba" and hasattr(candidate, method):
                return _SecondClass(candidate)
            if hasattr(candidate, method):
                return getattr(candidate, method)
        raise TypeError(
            f"{type(candidate).__name__} has no method {listed(methods)}; pass an array of its "
            "output for each row"
        )
    return candidate


class _SecondClass:
    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, rows: Any) -> np.ndarray:
        chances = self.model.predict_proba(rows)
        return chances[:, 1] if chances.shape[1] == 2 else chances
