"""`func`, `cf` and `builtin`: calls and branches."""

from typing import Any

from xdsl.dialects import builtin, cf, func
from xdsl.interpreter import InterpreterFunctions, ReturnedValues, Successor
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.data.elements import element_of, is_numeric
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.buffers import BufferView
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.transfers import imported_tensor
from xdsl_streamhal.upstream import func as more_func
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class ControlFlow(InterpreterFunctions):
    def call(self, machine: Machine, op: func.CallOp) -> Results:
        return machine.call_from(op, machine.lookup(op, op.callee), machine.values_of(op.operands))

    def leave(self, machine: Machine, op: func.ReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def branch(self, machine: Machine, op: cf.BranchOp) -> Successor:
        return Successor(op.successor, machine.values_of(op.arguments))

    def conditional_branch(self, machine: Machine, op: cf.ConditionalBranchOp) -> Successor:
        if machine.value_of(op.cond):
            return Successor(op.then_block, machine.values_of(op.then_arguments))
        return Successor(op.else_block, machine.values_of(op.else_arguments))

    def switch(self, machine: Machine, op: cf.SwitchOp) -> Successor:
        flag, element = machine.value_of(op.flag), element_of(op.flag.type)
        cases = op.case_values.get_values() if op.case_values else ()
        for case, block, operands in zip(cases, op.case_blocks, op.case_operand, strict=False):
            if element.scalar(case) == flag:
                return Successor(block, machine.values_of(operands))
        return Successor(op.default_block, machine.values_of(op.default_operands))

    def assertion(self, machine: Machine, op: cf.AssertOp) -> None:
        if machine.any_active(~machine.value_of(op.arg)):
            raise Fault(f"assertion failed: {op.msg.data}")

    def function_value(self, machine: Machine, op: more_func.ConstantOp) -> Results:
        return (machine.lookup(op, op.value),)

    def call_indirect(self, machine: Machine, op: more_func.CallIndirectOp) -> Results:
        function, *arguments = machine.values_of(op.operands)
        return machine.call_from(op, function, tuple(arguments))

    def cast(self, machine: Machine, op: builtin.UnrealizedConversionCastOp) -> Results:
        pairs = zip(op.operands, op.results, strict=True)
        return tuple(_cast(machine, machine.value_of(source), source.type, result) for source, result in pairs)


def _cast(machine: Machine, value: Any, source: Attribute, result: SSAValue) -> Any:
    target = result.type
    if (source.name, target.name) == ("tensor", "hal.buffer_view"):
        return BufferView.of(imported_tensor(machine, value, source, result), element_of(source), value.shape)
    if (source.name, target.name) == ("hal.buffer_view", "tensor"):
        return value.window.read().copy()
    if is_numeric(source) and element_of(source).dtype != element_of(target).dtype:
        raise Fault(f"cannot run a cast from {source} to {target}")
    return value


IMPLEMENTATIONS = implementations(ControlFlow())
