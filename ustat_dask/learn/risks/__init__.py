"""The built-in risks. `ustat_dask.learn.Risk` makes one of your own loss."""

from .metric import PairHinge, TripletHinge, psd
from .ranking import Ranking

__all__ = ["PairHinge", "Ranking", "TripletHinge", "psd"]
