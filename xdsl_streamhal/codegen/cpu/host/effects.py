"""Which globals a program never changes, so that such weights can be packed once, and what a dispatch passes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis import kernels
from xdsl_streamhal.analysis.resources.boundary import holds_constant
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.codegen.artifact import GlobalUse
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind, slot_type
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import hal, stream, util
from xdsl_streamhal.dialects.common.effects import WritesParameters
from xdsl_streamhal.dialects.common.executables import Executable, Export
from xdsl_streamhal.interpreter.signatures import function_type
from xdsl_streamhal.upstream.core.symbols import find_symbol


def launch_arguments(op: stream.CmdDispatchOp) -> tuple[Operation, list[SSAValue | int | None]]:
    """The function that a dispatch runs. Each argument is a scalar, a binding by its number, or None for a zero.

    A negative number -1 - n stands for the length of binding n.
    """
    bindings, target = range(len(op.resources)), op.attributes.get(kernels.TARGET_ATTRIBUTE)
    found = find_symbol(op, target if isinstance(target, SymbolRefAttr) else op.entry_points.data[0])
    function = found.function() if isinstance(found, Export) else found
    if function is None or function_type(function) is None or not function.regions[0].blocks:
        raise Fault("the module has no code for the kernel")
    if isinstance(found, hal.ExecutableExportOp) and found.fallback():
        raise Fault("the export has a condition")
    if isinstance(target, SymbolRefAttr):
        lengths = [-1 - number for number in bindings]
        return function, [*op.workload, *op.uniform_operands, *bindings, *[None] * len(bindings), *lengths]
    types = kernels.argument_types(function)
    takes_binding = [each.name in kernels.BINDING_TYPES for each in types]
    scalars = tuple(each for each in types if each.name not in kernels.BINDING_TYPES)
    if (sum(takes_binding), scalars) != (len(bindings), tuple(op.uniform_operands.types)):
        raise Fault("the kernel takes other operands")
    sources = iter(op.uniform_operands), iter(bindings)
    return function, [next(sources[is_binding]) for is_binding in takes_binding]


def global_uses(module: Operation, flow: MemoryFlow) -> dict[str, GlobalUse]:
    loads, replaced, writes_parameters = defaultdict[str, list[SSAValue]](list), set(flow.addressed_globals), False
    for op in _ops_after_startup(module):
        if isinstance(op, util.GlobalLoadOp):
            loads[op.global_.string_value()].append(op.results[0])
        elif isinstance(op, util.GlobalStoreOp):
            replaced.add(op.global_.string_value())
        writes_parameters |= op.has_trait(WritesParameters, value_if_unregistered=False)

    def use(variable: util.GlobalOp, name: str) -> GlobalUse:
        is_written = not holds_constant(variable, flow) and any(map(flow.may_be_written, loads[name]))
        type = slot_type(variable.type) if find_kind(variable.type) else None
        # A parameter's key is a value, so a write may reach any global that maps one.
        return GlobalUse(type, name in replaced, is_written or writes_parameters)

    variables = (op for op in module.regions[0].ops if isinstance(op, util.GlobalOp))
    return {op.sym_name.data: use(op, op.sym_name.data) for op in variables}


def _ops_after_startup(module: Operation) -> Iterator[Operation]:
    for top in module.regions[0].ops:
        if not isinstance(top, util.InitializerOp | Executable):
            yield from top.walk()
