"""Facts about stencil programs."""
