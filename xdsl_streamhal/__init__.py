"""Read, lower, verify and run the IR that IREE prints."""

__version__ = "0.1.0"
