"""Facts about GPU kernels that distribution, the simulator and the CUDA printer share."""
