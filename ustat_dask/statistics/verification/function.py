"""Verification: the AUC, the equal error rate and true-accept rates of embeddings."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from ..._utils.aliases import Array, Dims, Keys, Seed, Table
from ..._utils.errors import InputError, Option
from ..._utils.messages import positive_integer
from ..._utils.options import seed_of
from ...designs.groups.averaging import Average
from ...designs.policy import Policy
from ...engine.plan import Plan
from ...inference.moments import MOST_COMPARED
from ...inference.result import Result
from ...kernels.geometric import Distance
from ...samples.rows import Rows
from ...samples.sample import Sample, with_roles
from ..arguments import Options
from ..one_table import Resolved, as_matrix, by_name, check_models, named_fields
from ..parser import one_sample
from ..plans import planned
from ..public import REASONS, public
from .scheme import Encoders, ShuffledIdentities

Metric = Literal["cosine", "euclidean"]
_MOST_RATES, _LEAST_RATE = 14, 1e-8


class Verification(Encoders):
    name = "verification"
    degrees = (2,)
    bounds = (0.0, 1.0)

    def __init__(self, cosine: bool, far: np.ndarray, models: Sequence[Hashable]) -> None:
        self.cosine, self.far, self.models = cosine, far, models
        names = ["auc", "eer", *(f"tar@{rate:g}" for rate in far)]
        self.shape, self.axes = (len(names) * max(len(models), 1),), (("statistic", names),)
        if models:
            self.axes += (("model", list(models)),)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        (sample,) = samples
        fields = sample.fields[:-1]
        distances = [Distance().bind([replace(sample, fields=(own,))])[0] for own in fields]
        bound = with_roles(sample, [*("vector" for _ in fields), "label"])  # type: ignore[list-item]
        return self.replaced(distances=distances, names=[own.name for own in fields]), [bound]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        asked = (own.pilot(sizes) for own in self.distances if not self.cosine)
        return next(filter(None, asked), None)

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        each = zip(self.distances, rows[0])
        return self.replaced(distances=[own.calibrate([Rows([field])]) for own, field in each])


def _checked_rates(far: float | Sequence[float]) -> np.ndarray:
    rates = np.atleast_1d(far)
    if rates.ndim > 1 or rates.dtype.kind not in "iuf" or not 0 < len(rates) <= _MOST_RATES:
        raise TypeError(f"far must be a false-accept rate, or a list of up to {_MOST_RATES}")
    distinct = len({f"{rate:g}" for rate in rates}) == len(rates)
    if not (distinct and ((rates >= _LEAST_RATE) & (rates < 1)).all()):
        raise InputError(
            Option("far"), f" must hold distinct rates from {_LEAST_RATE:g} to below 1"
        )
    return rates.astype(float)


@public(
    sample_weight=REASONS["no weighted form"],
    baseline=REASONS["several"],
    between=REASONS["not derived"],
    serial="identities are the units of its error, whatever the order of the rows",
)
def verification(
    X: Array | Mapping[str, Array],
    identity: Array,
    metric: Metric = "cosine",
    far: float | Sequence[float] = (1e-3,),
    *,
    data: Table | None = None,
    n_tuples: int | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    cluster: Array | None = None,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """How well the nearness of two embeddings tells whether they are of one identity.

    A genuine pair has one identity, and an impostor pair two. A threshold accepts the pairs that
    are nearer. Identities are the units of the error, since their pairs share rows. Distances that
    agree to four digits count as tied.

    Parameters
    ----------
    X : array, table or path; or a mapping of names to these
        The embedding of each row. Several encoders are compared along "model".
    identity : array
        Whose each row is.
    metric : {"cosine", "euclidean"}, default "cosine"
        How near two rows are.
    far : float or sequence of float, default (0.001,)
        False-accept rates: the shares of the impostor pairs that are accepted.
    data : table or path, optional
        As for `ustat`.
    n_tuples : int, optional
        About how many impostor pairs to draw. The default is all pairs of up to 20,000 rows; for
        more, 250 a row, and enough that 2,000 are accepted at the lowest rate.
    rng, groupby, within, average, influence, nan_policy, dim, preserve_dims, progress
        As for `ustat`.
    cluster : array, optional
        Units coarser than the identities, such as families.

    Returns
    -------
    Result
        Along "statistic": "auc", the chance that a genuine pair is nearer than an impostor pair;
        "eer", the equal error rate, at which as many genuine pairs are refused as impostors are
        accepted; and such as "tar@0.001", the share of genuine pairs accepted at each `far`.
        Its `counts` and its frame have the `threshold` of each rate: the least cosine, or the
        greatest distance, that is accepted.

    Examples
    --------
    >>> rng, person = np.random.default_rng(0), np.arange(1000) // 5
    >>> X = rng.normal(size=(200, 16))[person] + rng.normal(size=(1000, 16))
    >>> ud.verification(X, person, far=0.01).estimate.round(1).to_series().to_dict()
    {'auc': 0.9, 'eer': 0.1, 'tar@0.01': 0.4}
    """
    options = Options.of(locals())
    if metric not in ("cosine", "euclidean"):
        raise InputError(Option("metric"), f" must be 'cosine' or 'euclidean', not {metric!r}")
    options.refuse_crossed(
        "identities are the units of its error, and it may only name coarser ones"
    )
    if options.cluster is False:
        raise InputError(
            "the rows of one identity depend on each other, so identities are the units of the "
            "error; ", Option("cluster"), " may only name coarser ones",
        )  # fmt: skip
    rates, pairs = _checked_rates(far), n_tuples and positive_integer("n_tuples", n_tuples)
    columns, options = Resolved.of({"X": X, "identity": identity}, ["X"], options)
    models = by_name("X", columns["X"])
    check_models("X", len(models), MOST_COMPARED // (2 + len(rates)))
    fields = named_fields("X", as_matrix(columns["X"]), models)
    fields += named_fields("identity", columns["identity"], {})
    sample = one_sample(fields, options, columns["identity"] if options.within is None else None)
    statistic = Verification(metric == "cosine", rates, list(models))
    policy, seeded = Policy(ShuffledIdentities(pairs), None, None), options.rng is not None
    return planned(statistic, [sample], options, policy, seed_of(options.rng), seeded)
