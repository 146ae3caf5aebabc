"""One op on tensors as a kernel: a fused region, or a plain op of a tensor function.

taps.py       a prologue as a tree of interpolations, with the place of each tap in each dimension
tables.py     the numbers that a kernel reads from memory, so that they are not part of its code
reading.py    such a tree as an expression
nests.py      the loops of a region
launch.py     compiling an op for its operands' shapes and strides, and running it
"""
