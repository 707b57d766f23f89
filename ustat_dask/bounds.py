"""Deviation bounds that hold at every size, and the tuples that a given error needs."""

from .inference.bounds import deviation, excess_risk, tuples_needed

__all__ = ["deviation", "excess_risk", "tuples_needed"]
