"""U-statistics with no coordinator: each node of a network talks only to its neighbours.

Under "histograms" only masked counts travel between the nodes. Other algorithms send raw rows.
"""

from .averaging import DualAveraging
from .bound import bias_bound
from .estimation import run, simulate
from .network import spectral_gap
from .result import GossipResult

__all__ = ["DualAveraging", "GossipResult", "bias_bound", "run", "simulate", "spectral_gap"]
