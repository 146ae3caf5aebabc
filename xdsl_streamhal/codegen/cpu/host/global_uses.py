"""Which globals a program never changes, so that such weights can be packed once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.boundary import holds_constant
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.codegen.artifact import GlobalUse
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind, slot_type
from xdsl_streamhal.dialects import util
from xdsl_streamhal.dialects.common.effects import WritesParameters
from xdsl_streamhal.dialects.common.executables import Executable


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
