"""Figures. They need Matplotlib, which the `plot` extra installs."""

from .curves import roc
from .estimates import intervals
from .exposure import exceedance_curve, projections, region
from .gossip import gossip_error, gossip_network

__all__ = [
    "exceedance_curve",
    "gossip_error",
    "gossip_network",
    "intervals",
    "projections",
    "region",
    "roc",
]
