"""The code of one GPU thread as CUDA C++."""

from xdsl_streamhal.codegen.cuda.kernels import CudaOutput, Kernel, kernel_of, translation_unit

__all__ = ["CudaOutput", "Kernel", "kernel_of", "translation_unit"]
