"""Canonicalization patterns."""

PATTERNS: dict[type, tuple[()]] = {}
