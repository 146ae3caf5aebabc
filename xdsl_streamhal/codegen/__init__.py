"""Code for machines: native code for the CPU, and CUDA source."""
