"""Figures. They need Matplotlib, which the `plot` extra installs."""

from .gossip import gossip_error, gossip_network

__all__ = ["gossip_error", "gossip_network"]
