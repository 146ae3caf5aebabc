"""Shrinking a program while it fails in the same way."""

from xdsl_streamhal.reduction.search import Reduction, reduce

__all__ = ["Reduction", "reduce"]
