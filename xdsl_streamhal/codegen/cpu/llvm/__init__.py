"""Writing LLVM IR, compiling it for this CPU, and caching the objects."""
