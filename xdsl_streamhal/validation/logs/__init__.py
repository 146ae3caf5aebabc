"""The stages in what IREE and MLIR print: a log, a folder of phases, or a tree of dumps."""
