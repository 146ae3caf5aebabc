"""Checking a kernel alone, on the inputs that its dispatch had in a run of the whole program."""
