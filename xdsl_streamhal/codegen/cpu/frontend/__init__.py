"""From xDSL ops to the kernel IR."""
