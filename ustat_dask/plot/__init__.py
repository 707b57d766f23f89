"""Figures. They need Matplotlib, which the `plot` extra installs."""

from .curves import pr, roc
from .drifts import drift
from .estimates import intervals
from .exposure import exceedance_curve, projections, region
from .gossip import gossip_error, gossip_network

__all__ = [
    "drift",
    "exceedance_curve",
    "gossip_error",
    "gossip_network",
    "intervals",
    "pr",
    "projections",
    "region",
    "roc",
]
