"""U-statistics with no coordinator: each node of a network talks only to its neighbours.

Raw rows travel between nodes, or counts of them under "histograms", so gossip gives no privacy.
"""

from .averaging import DualAveraging
from .bound import bias_bound
from .estimation import run, simulate
from .network import spectral_gap
from .result import GossipResult

__all__ = ["DualAveraging", "GossipResult", "bias_bound", "run", "simulate", "spectral_gap"]
