"""Comparing runs of one program across passes, dumps and targets."""

from xdsl_streamhal.validation.report import Report, StageResult, Status, ValidationError
from xdsl_streamhal.validation.search import stages_of, validate

__all__ = ["Report", "StageResult", "Status", "ValidationError", "stages_of", "validate"]
