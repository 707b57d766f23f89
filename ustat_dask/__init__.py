"""U-statistics with error bars, out of core, on Zarr, xarray and Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._utils import sources as _sources  # noqa: F401  (it notes the code before any is loaded)

__version__ = "0.2.0"

if TYPE_CHECKING:
    from . import bounds, designs, exposure, gossip, kernels, learn, plot, testing
    from .digests.digest import Digest
    from .digests.function import digest
    from .engine.plan import Plan
    from .inference.result import Result
    from .io.opening import open
    from .kernels.user import kernel
    from .samples.tags import crossed
    from .statistics.agreement import agreement
    from .statistics.average_precision import average_precision
    from .statistics.correlation import correlation
    from .statistics.curves import pr_curve, roc_curve
    from .statistics.definition import Statistic
    from .statistics.distance_correlation import distance_correlation
    from .statistics.drift.function import drift
    from .statistics.general import plan, ustat
    from .statistics.landmarks.independence import independence_test
    from .statistics.mean import mean
    from .statistics.quantiles.function import quantile
    from .statistics.ranking import ranking_metrics
    from .statistics.ranks import auc, kendall_tau, vus
    from .statistics.silhouette.function import silhouette
    from .statistics.splitting import split
    from .statistics.survival import concordance, survival_auc
    from .statistics.trends.function import trend
    from .statistics.two_sample import two_sample_test
    from .statistics.verification.function import verification
    from .statistics.wins import outcome, wins

__all__ = [
    "Digest",
    "Plan",
    "Result",
    "Statistic",
    "agreement",
    "auc",
    "average_precision",
    "bounds",
    "concordance",
    "correlation",
    "crossed",
    "designs",
    "digest",
    "distance_correlation",
    "drift",
    "exposure",
    "gossip",
    "independence_test",
    "kendall_tau",
    "kernel",
    "kernels",
    "learn",
    "mean",
    "open",
    "outcome",
    "plan",
    "plot",
    "pr_curve",
    "quantile",
    "ranking_metrics",
    "roc_curve",
    "silhouette",
    "split",
    "survival_auc",
    "testing",
    "trend",
    "two_sample_test",
    "ustat",
    "verification",
    "vus",
    "wins",
]

# Names load on first use, so that `ustat --help` and Dask workers import only what they need.
_HOMES = {
    "Digest": "digests.digest",
    "Plan": "engine.plan",
    "Result": "inference.result",
    "Statistic": "statistics.definition",
    "agreement": "statistics.agreement",
    "auc": "statistics.ranks",
    "average_precision": "statistics.average_precision",
    "concordance": "statistics.survival",
    "correlation": "statistics.correlation",
    "crossed": "samples.tags",
    "digest": "digests.function",
    "distance_correlation": "statistics.distance_correlation",
    "drift": "statistics.drift.function",
    "independence_test": "statistics.landmarks.independence",
    "kendall_tau": "statistics.ranks",
    "kernel": "kernels.user",
    "mean": "statistics.mean",
    "open": "io.opening",
    "outcome": "statistics.wins",
    "plan": "statistics.general",
    "pr_curve": "statistics.curves",
    "quantile": "statistics.quantiles.function",
    "ranking_metrics": "statistics.ranking",
    "roc_curve": "statistics.curves",
    "silhouette": "statistics.silhouette.function",
    "split": "statistics.splitting",
    "survival_auc": "statistics.survival",
    "trend": "statistics.trends.function",
    "two_sample_test": "statistics.two_sample",
    "ustat": "statistics.general",
    "verification": "statistics.verification.function",
    "vus": "statistics.ranks",
    "wins": "statistics.wins",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
