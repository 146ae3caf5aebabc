"""The passes: a file or a folder each. `universe.py` registers them by name."""
