"""A program as one object file and one header for C. `bundle.exported_files` makes them.

machines, features    what a triple and a CPU's name stand for, and the check that the CPU is there
program               the module's functions as LLVM IR, once its initializers have run
launches, weights     what each launch reads; the image of constants and packed weights
allocation, budget    where memory comes from, and how much an arena needs
instance, calls, dlpack, messages    the functions that C calls
header, linking       the two files
"""
