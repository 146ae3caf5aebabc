"""Comparing runs of one program across passes, dumps and targets."""

from xdsl_streamhal.validation.report import Report, StageResult, Status, ValidationError
from xdsl_streamhal.validation.search import validate

__all__ = ["Report", "StageResult", "Status", "ValidationError", "validate"]
