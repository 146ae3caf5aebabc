"""The code of one GPU thread as CUDA C++."""

from xdsl_streamhal.codegen.cuda.kernels import CudaKernel, CudaOutput, kernel_of, translation_unit

__all__ = ["CudaKernel", "CudaOutput", "kernel_of", "translation_unit"]
