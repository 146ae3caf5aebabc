"""A function as a `__global__` kernel, and `xdsl-opt -t cuda`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, NoneAttr, StridedLayoutAttr, StringAttr
from xdsl.ir import BlockArgument, Operation
from xdsl.utils.target import Target

from xdsl_streamhal.analysis.gpu.workgroups import (
    TRANSLATION_INFO,
    WorkgroupShape,
    thread_dependent_values,
    workgroup_of,
)
from xdsl_streamhal.analysis.interfaces import KernelArgument, kernel_arguments
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.codegen.cuda import matrix_ops, memory_ops, memref_ops  # noqa: F401 (they register their rules)
from xdsl_streamhal.codegen.cuda.forall_ops import grid_for
from xdsl_streamhal.codegen.cuda.gpu_ops import WARP_SIZE, thread_number
from xdsl_streamhal.codegen.cuda.numbers import number_of
from xdsl_streamhal.codegen.cuda.source import Names, Refusal, helpers_for
from xdsl_streamhal.codegen.cuda.values import Index, Memory, entries, registers
from xdsl_streamhal.codegen.cuda.writer import Writer
from xdsl_streamhal.data.allocation import row_major_strides
from xdsl_streamhal.diagnostics import UnsupportedError, error_at
from xdsl_streamhal.upstream.gpu import is_workgroup_memory
from xdsl_streamhal.upstream.syntax import shape_of

SIMULATOR_ADVICE = "--target=simt can run it"
MAX_THREADS = 1024
MAX_THREADS_ALONG_Z = 64
MAX_STATIC_SHARED_BYTES = 48 * 1024
"""The limit of `__shared__` arrays, on every GPU. More must be asked for at the launch."""
MAX_SHARED_BYTES = 227 * 1024


@dataclass(frozen=True)
class CudaKernel:
    """Its parameters are, for each argument, a scalar or a pointer and its dynamic sizes; then a pointer per result."""

    name: str
    definition: str
    workgroup: WorkgroupShape
    is_written: tuple[bool, ...]
    """For each argument, whether the kernel may write to it."""
    grid: tuple[int, ...] = (1, 1, 1)
    """For a launch that names none."""
    dynamic_shared_bytes: int = 0


def translation_unit(kernels: Sequence[CudaKernel]) -> str:
    definitions = "\n".join(each.definition for each in kernels)
    return helpers_for(definitions) + definitions


def _refuse(function: Operation, problem: str) -> NoReturn:
    raise UnsupportedError(error_at(function, f"cannot write @{symbol_name(function)} as CUDA: {problem}"))


def check_is_distributed(function: Operation) -> None:
    for op in function.walk():
        if op.name.startswith("iree_vector_ext.to_"):
            advice = "apply -p gpu-vector-distribute first" if op.name.endswith("layout") else "an op is still whole"
            raise UnsupportedError(error_at(op, f"@{symbol_name(function)} is not distributed: {advice}"))


def kernel_of(function: Operation, workgroup: WorkgroupShape, names: Names | None = None) -> CudaKernel:
    """`names` keeps the kernels of one file apart."""
    if workgroup.subgroup_size != WARP_SIZE:
        _refuse(
            function,
            f"it has subgroups of {workgroup.subgroup_size}, but a warp has {WARP_SIZE} lanes; {SIMULATOR_ADVICE}",
        )
    if workgroup.threads > MAX_THREADS or workgroup.size[2] > MAX_THREADS_ALONG_Z:
        limit = f"a block has at most {MAX_THREADS}, and {MAX_THREADS_ALONG_Z} along z"
        _refuse(function, f"too many threads: it has {workgroup.threads}, but {limit}; {SIMULATOR_ADVICE}")
    try:
        parameters, grid = _write(writer := Writer(workgroup), function), grid_for(function)
        if writer.shared_bytes > MAX_SHARED_BYTES:
            raise Refusal(
                f"too much shared memory: it needs {writer.shared_bytes} bytes, but no GPU has over {MAX_SHARED_BYTES}"
            )
        if writer.shared_bytes > MAX_STATIC_SHARED_BYTES:
            parameters = _write(writer := Writer(workgroup, has_dynamic_shared_memory=True), function)
    except Refusal as refusal:
        _refuse(function, f"{refusal}; try --target=simt")
    name = (names or Names()).claim(symbol_name(function), "_kernel")
    dynamic_bytes = writer.shared_bytes if writer.has_dynamic_shared_memory else 0
    definition = (
        f"// Launch with blocks of {workgroup.size} threads. Arrays are dense, row-major and aligned to 16 bytes.\n"
        + f"// Any grid covers the work; {grid} suits it.\n" * (max(grid) > 1)
        + f"// It needs {dynamic_bytes} bytes of dynamic shared memory.\n" * bool(dynamic_bytes)
        + f'extern "C" __global__ void __launch_bounds__({workgroup.threads}) {name}('
        + ",".join(f"\n    {each}" for each in parameters)
        + f") {{\n{writer.body}}}\n"
    )
    is_written = tuple(
        isinstance(each.type, MemRefType) and not each.is_only_read for each in kernel_arguments(function)
    )
    return CudaKernel(name, definition, workgroup, is_written, grid, dynamic_bytes)


def _write(writer: Writer, function: Operation) -> list[str]:
    """Writes the body, and gives the parameters."""
    if len(function.regions[0].blocks) > 1:
        raise Refusal("it has several blocks; use scf for control flow")
    writer.thread_dependent, body, parameters = thread_dependent_values(function), function.regions[0].block, []
    for argument in kernel_arguments(function):
        value, declared = _argument(writer, argument)
        writer.interface.update(dict.fromkeys(argument.values, (argument, value)))
        parameters += declared
    for op in function.walk():
        if isinstance(op, memref.GetGlobalOp):
            memref_ops.declare_global(writer, op)
    results = writer.write(body, [writer.interface[each][1] for each in body.args])
    return parameters + _store_results(writer, function, results)


def _argument(writer: Writer, argument: KernelArgument) -> tuple[Any, list[str]]:
    """Its value, and its parameters."""
    type_, number = argument.type, number_of(argument.type)
    hints = (each.name_hint for each in argument.values if isinstance(each, BlockArgument))
    name = writer.names.claim(next(hints, None) or argument.name.replace("argument", "arg").replace(" ", ""))
    if type_.name == "vector":
        return entries(name, shape_of(type_)), [f"const {number.name}* __restrict__ {name}"]
    if not isinstance(type_, MemRefType):
        return registers(name), [f"{number.name} {name}"]
    if is_workgroup_memory(type_) or not _may_be_dense(type_):
        raise Refusal(f"{argument.name} is not a dense array in global memory")
    shape = shape_of(type_)
    dynamic = {at: writer.names.claim(f"{name}_size{at}") for at, size in enumerate(shape) if size == DYNAMIC_INDEX}
    writer.naturals.update(dynamic.values())
    sizes = tuple(
        Index((dynamic[at],), 0, 1) if at in dynamic else Index(constant=size) for at, size in enumerate(shape)
    )
    # With `__restrict__` on what is written, the compiler may move accesses across a barrier.
    pointer = f"const {number.name}* __restrict__" if argument.is_only_read else f"{number.name}*"
    return Memory.dense(name, number, sizes), [f"{pointer} {name}", *(f"i64 {each}" for each in dynamic.values())]


def _may_be_dense(type_: MemRefType[Any]) -> bool:
    if not isinstance(type_.layout, StridedLayoutAttr):
        return isinstance(type_.layout, NoneAttr)
    dense = row_major_strides([max(size, 0) for size in type_.get_shape()])
    pairs = zip((type_.layout.get_offset(), *type_.layout.get_strides()), (0, *dense), strict=True)
    return all(declared in (None, expected) for declared, expected in pairs)


def _store_results(writer: Writer, function: Operation, results: Sequence[Any]) -> list[str]:
    end, parameters = function.regions[0].block.last_op, []
    for value, result in zip(end.operands if end else (), results, strict=True):
        if isinstance(result, Memory):
            raise Refusal("it returns a memref")
        number, name = number_of(value.type), writer.names.claim("result")
        parameters.append(f"{number.name}* {name}")
        is_last = " && ".join(f"blockIdx.{axis} + 1 == gridDim.{axis}" for axis in "xyz")
        with writer.body.block(f"if ({thread_number(writer)} == 0 && {is_last})"):
            writer.for_each("{} = {};".format, [(entries(name, result.shape), number), (result, number)], None)
    return parameters


@dataclass(frozen=True)
class CudaOutput(Target):
    """Prints each public function, the code of one GPU thread, as a CUDA C++ kernel.

    `workgroup-size` is for functions without a `translation_info`.
    """

    name = "cuda"
    workgroup_size: tuple[int, ...] | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        names, kernels = Names(), []
        for function in module.walk():
            is_public = function.get_attr_or_prop("sym_visibility") != StringAttr("private")
            if function.get_attr_or_prop("function_type") and function.regions[0].blocks and is_public:
                check_is_distributed(function)
                kernels.append(kernel_of(function, self._workgroup(function), names))
        if not kernels:
            raise UnsupportedError(error_at(module, "there is no public function to write as CUDA"))
        output.write(translation_unit(kernels))

    def _workgroup(self, function: Operation) -> WorkgroupShape:
        try:
            workgroup = workgroup_of(function) or workgroup_of(function, self.workgroup_size)
        except ValueError as error:
            _refuse(function, str(error))
        return workgroup or _refuse(function, f"it has no workgroup size; give it a {TRANSLATION_INFO}")
