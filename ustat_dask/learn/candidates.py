"""Several candidates as one kernel, which has a value for each."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._utils.messages import counted, listed
from ..designs.exact.base import Exact, HasExact, exact_of
from ..kernels.ranks import Orders
from ..kernels.registry import as_kernel
from ..ranks.keys import order_keys
from ..samples.fields import as_fields, check_lengths, check_same_features
from ..samples.indexes import check_indexes
from ..samples.rows import Picked, Rows, take
from ..samples.sample import Sample, check_field
from ..samples.values import Role, plain
from ..tuples.contract import Kernel, Traits, evaluate, width_of

_SCORES = "decision_function", "predict_proba", "predict"
_KINDS: dict[str, tuple[tuple[Role, ...], Role, tuple[str, ...]]] = {
    "auc": (("any",), "order", _SCORES),
    "vus": (("any",), "order", _SCORES),
    "kendall": (("any", "order"), "order", _SCORES),
    "scatter": (("vector",), "class", ("predict",)),
    "triplet": (("any", "label"), "vector", ("transform",)),
}
"""Per kernel: the roles of a sample's fields, that of a candidate's output, a model's methods."""


class SideBySide(Kernel):
    """Kernels of the same degrees as candidates."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels, first = list(kernels), kernels[0]
        self.name, self.degrees = first.name, first.degrees
        self.shape = (len(kernels),)
        self.symmetric = all(kernel.symmetric for kernel in kernels)
        self.traits = Traits(
            row_bytes=first.traits.row_bytes,
            adapts_to_rows=any(kernel.traits.adapts_to_rows for kernel in kernels),
        )
        self.bounds = min(k.bounds[0] for k in kernels), max(k.bounds[1] for k in kernels)
        if all(kernel.support == first.support for kernel in kernels):
            self.support = first.support

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernels, bound = zip(*(kernel.bind(samples) for kernel in self.kernels))
        if len({kernel.degrees for kernel in kernels}) > 1:
            raise ValueError("the candidates differ in their degrees, so they can share no tuple")
        if len({tuple(sample.roles for sample in own) for own in bound}) > 1:
            raise ValueError("the candidates take different kinds of rows; write all as functions")
        return type(self)(kernels), bound[0]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        self._asked = [kernel.pilot(sizes) for kernel in self.kernels]
        wanted = [numbers for numbers in self._asked if numbers is not None]
        return [np.concatenate(own) for own in zip(*wanted)] if wanted else None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        kernels, starts = [], np.zeros(len(rows), int)
        for kernel, numbers in zip(self.kernels, self._asked):
            if numbers is not None:
                stops = starts + [len(own) for own in numbers]
                own = [
                    take(r, slice(a, b)) if b > a else Rows()
                    for r, a, b in zip(rows, starts, stops)
                ]
                kernel, starts = kernel.calibrate(own), stops
            if width_of(kernel) > 1:
                raise ValueError(f"the candidate {kernel.name} must give one number a tuple")
            kernels.append(kernel)
        return type(self)(kernels)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return np.hstack([evaluate(kernel, slots) for kernel in self.kernels])


class Judged(Kernel, HasExact):
    """Scorers, partitions or maps under a built-in kernel. An array becomes one more field."""

    def __init__(self, name: str, candidates: Mapping[Hashable, Any], dim: Any) -> None:
        if not isinstance(name, str) or name not in _KINDS:
            raise ValueError(f"kernel must be one of {listed(_KINDS)}, not {name!r}")
        self.kernel, self.name = as_kernel(name), name
        self.shape, self.degrees = (len(candidates),), self.kernel.degrees
        self.bounds, self.symmetric = self.kernel.bounds, self.kernel.symmetric
        self.support = self.kernel.support if name == "triplet" else "all"
        self._dim = dim
        self._names = [f"the candidate {key!r}" for key in candidates]
        self._sources = [_source(candidate, _KINDS[name][2]) for candidate in candidates.values()]
        self._classes = [list(getattr(own, "classes_", ())) for own in candidates.values()]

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
        sources = [
            _Negated(own) if output == "order" and _is_reversed(classes, samples) else own
            for own, classes in zip(self._sources, self._classes)
        ]
        return self._with(
            degrees=degrees,
            _classes=[[] for _ in sources],
            traits=self.traits._replace(row_bytes=row_bytes),
            _sources=[own if callable(own) else next(places) for own in sources],
            _orders=Orders.of(bound),
            _columns=samples[0].fields[0].columns,
        ), bound

    _columns: Any
    _orders = Orders()

    def exact(self) -> Exact | None:
        if (exact := exact_of(self.kernel)) is None:
            return None
        return type(exact)(self._keys, len(self._sources) + (self.name == "kendall"))

    def _keys(self, rows: Rows) -> list[np.ndarray]:
        """The keys of any y, and then of each candidate's scores."""
        stored = dict(zip(self._orders.fields, self._orders.keys(rows)))
        keys = [stored[1]] if self.name == "kendall" else []
        for source, name in zip(self._sources, self._names):
            if callable(source):
                scores = self._output(source, name, rows[0]) if len(rows[0]) else np.zeros(0)
                keys.append(order_keys(scores, np.dtype(float), f"the output of {name}"))
            else:
                keys.append(stored[source])
        return keys

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        rows, at, values = [slot.gathered() for slot in slots], np.arange(len(slots[0].at)), []
        for source, name in zip(self._sources, self._names):
            judged = []
            for own in rows:
                made = self._output(source, name, own[0]) if callable(source) else own[source]
                fields = (own[0], made) if self.name == "scatter" else (made, *own[1:2])
                judged.append(Picked(Rows(fields), at))
            values.append(evaluate(self.kernel, judged))
        return np.hstack(values)

    def _output(self, function: Callable[[Any], Any], name: str, rows: np.ndarray) -> np.ndarray:
        role, rows = _KINDS[self.name][1], rows.view()
        rows.flags.writeable = False
        given = rows if self._columns is None else pd.DataFrame(rows, columns=self._columns)
        values, missing = plain(np.asanyarray(function(given)), role, f"the output of {name}")
        if values.shape[:1] != (len(rows),) or (role != "vector" and values.size != len(rows)):
            cure = ""
            if role == "order":
                cure = "; pass one score a row, such as model.predict_proba(X) @ model.classes_"
            raise ValueError(f"{name} gave the shape {values.shape} for {len(rows)} rows{cure}")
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


def _is_reversed(classes: Sequence[Hashable], samples: Sequence[Sample]) -> bool:
    """Whether a model of two classes scores towards the one that the samples put lower."""
    order = [sample.part.label for sample in samples if sample.part is not None]
    if len(samples) == 1:
        order = list(getattr(samples[0].fields[-1].dtypes[0], "categories", ()))
    return len(classes) == 2 and [own for own in order if own in classes] == classes[::-1]


class _Negated:
    def __init__(self, scores: Callable[[Any], Any]) -> None:
        self.scores = scores

    def __call__(self, rows: Any) -> np.ndarray:
        return -np.asarray(self.scores(rows))


class _SecondClass:
    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, rows: Any) -> np.ndarray:
        chances = self.model.predict_proba(rows)
        return chances[:, 1] if chances.shape[1] == 2 else chances
