"""The code of a module that is not a kernel's."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, TensorType, UnrankedTensorType
from xdsl.ir import Block, Operation, SSAValue

from xdsl_streamhal.analysis.resources.calls import callee_of
from xdsl_streamhal.analysis.symbols import KERNEL_ATTRIBUTE, symbol_name
from xdsl_streamhal.dialects import util

HostFunction = util.FuncOp | util.InitializerOp | func.FuncOp


def host_functions(module: ModuleOp) -> list[HostFunction]:
    """With the initializers, and with functions that are only declared."""
    return [op for op in module.ops if isinstance(op, HostFunction) and KERNEL_ATTRIBUTE not in op.attributes]


def has_host_regions(op: Operation) -> bool:
    """Whether the host runs the op's regions step by step. It leaves an `scf.forall` to a kernel."""
    return op.name in ("scf.for", "scf.if", "scf.while", "scf.index_switch", "scf.execute_region")


def host_blocks(op: Operation) -> Iterator[Block]:
    """The blocks of a function and of its control flow, each before those within it. They may change on the way."""
    for block in [block for region in op.regions for block in region.blocks]:
        yield block
        for inner in [each for each in block.ops if has_host_regions(each)]:
            yield from host_blocks(inner)


def host_steps(op: Operation) -> Iterator[Operation]:
    """The ops in those blocks, in the order of the text. The current one may be replaced."""
    for inner in [each for region in op.regions for block in region.blocks for each in block.ops]:
        yield inner
        if has_host_regions(inner):
            yield from host_steps(inner)


def functions_after_startup(module: ModuleOp) -> list[HostFunction]:
    """Those that no initializer runs."""
    functions = host_functions(module)
    by_name = {symbol_name(each): each for each in functions}
    early = [each for each in functions if isinstance(each, util.InitializerOp)]
    for function in early:
        callees = (by_name.get(callee.string_value()) for op in function.walk() if (callee := callee_of(op)))
        early += [each for each in dict.fromkeys(callees) if each and each not in early]
    return [each for each in functions if each not in early]


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType | UnrankedTensorType)


def has_tensors(function: Operation) -> bool:
    """Whether a host function makes, takes or gives any."""
    type_ = function.properties.get("function_type")
    declared = (*type_.inputs, *type_.outputs) if isinstance(type_, FunctionType) else ()
    made = (result for op in host_steps(function) for result in op.results)
    return any(isinstance(each, TensorType) for each in declared) or any(map(is_tensor, made))
