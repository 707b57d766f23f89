"""Learning on U-statistic risks, from about as many tuples as rows."""

from . import risks
from .fitting import Fit, minimize
from .metric import MetricLearner
from .objectives import objective
from .ranker import KPartiteRanker
from .risks.user import Risk
from .selection import Selection, select
from .volume import MinimumVolumeSet

__all__ = [
    "Fit",
    "KPartiteRanker",
    "MetricLearner",
    "MinimumVolumeSet",
    "Risk",
    "Selection",
    "minimize",
    "objective",
    "risks",
    "select",
]
