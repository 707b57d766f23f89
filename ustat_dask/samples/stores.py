"""Kept for programs that, like a released example, import the format's names from here."""

from ..io.chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION

__all__ = ["FORMAT_ATTRIBUTE", "FORMAT_VERSION"]
