"""The kernel IR: what a dispatch computes, free of xDSL ops and of LLVM."""
