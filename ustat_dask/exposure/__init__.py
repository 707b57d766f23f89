"""Dietary exposure: a consumption survey combined with measurements of contaminants."""

from .model import Exposure

__all__ = ["Exposure"]
