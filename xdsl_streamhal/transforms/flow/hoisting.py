"""`flow-hoist-constants`: work on constants and weights is done once, in an initializer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.host_code import functions_after_startup, host_steps, is_tensor
from xdsl_streamhal.analysis.resources.liveness import values_used_by
from xdsl_streamhal.analysis.tensor_ops import Role, computes_tensors, may_fault, role_of, typical_bytes
from xdsl_streamhal.dialects import flow, util
from xdsl_streamhal.transforms.building import UniqueNames, builder_at
from xdsl_streamhal.transforms.flow.shapes import is_dynamic

_SMALL_BYTES, _TABLE_BYTES = 1 << 12, 1 << 16
"""What may be kept although it is larger than its sources, and if it has none."""


@dataclass
class _Constant:
    """What is known of an op whose results are the same at every call."""

    stored_bytes: int
    """Of the literals and weights that go into it."""
    is_computed: bool = False
    """Whether it is more than a view of those."""


class _Hoisting:
    def __init__(self, module: ModuleOp) -> None:
        self._fixed = {op.sym_name.data for op in module.ops if isinstance(op, util.GlobalOp) and not op.is_mutable}
        self._constants: dict[Operation, _Constant] = {}
        self._names = UniqueNames(module.ops)
        startup = [op for op in module.ops if isinstance(op, util.GlobalOp | util.InitializerOp)]
        self._after_startup = Builder(
            InsertPoint.after(startup[-1]) if startup else InsertPoint.at_start(module.body.block)
        )

    def _judge(self, op: Operation) -> _Constant | None:
        is_fixed = isinstance(op, util.GlobalLoadOp) and op.global_.string_value() in self._fixed
        if any(map(is_dynamic, op.results)):
            return None
        if is_fixed or isinstance(op, arith.ConstantOp | flow.TensorConstantOp):
            return _Constant(typical_bytes(op.results[0]) if is_tensor(op.results[0]) and not role_of(op) else 0)
        if not computes_tensors(op):
            return None
        used = [
            self._constants.get(each.owner) if isinstance(each.owner, Operation) else None
            for each in {*values_used_by(op)}
        ]
        if None in used or may_fault(op):
            return None
        is_computed = role_of(op) not in (Role.FREE, Role.VIEW) or any(each.is_computed for each in used if each)
        return _Constant(sum(each.stored_bytes for each in used if each), is_computed)

    def _is_worth_keeping(self, value: SSAValue, constant: _Constant) -> bool:
        """Not if it is larger than its sources, as dequantised weights are: reading it would cost more."""
        return is_tensor(value) and typical_bytes(value) <= max(
            constant.stored_bytes, _SMALL_BYTES if constant.stored_bytes else _TABLE_BYTES
        )

    def run(self, functions: Iterable[Operation]) -> None:
        for op in (each for function in functions for each in host_steps(function)):
            if constant := self._judge(op):
                self._constants[op] = constant
        kept, staying = list[SSAValue](), set[Operation]()
        for op, constant in reversed(self._constants.items()):
            for result in op.results if constant.is_computed else ():
                users = (self._step_of(use.operation) for use in result.uses)
                if any(user not in self._constants or user in staying for user in users):
                    if role_of(op) is not Role.VIEW and self._is_worth_keeping(result, constant):
                        kept.append(result)
                    else:
                        staying.add(op)
        if kept:
            self._move(kept[::-1])

    def _step_of(self, op: Operation) -> Operation:
        while (parent := op.parent_op()) and computes_tensors(parent):
            op = parent
        return op

    def _move(self, kept: list[SSAValue]) -> None:
        needed = {each.owner for each in kept}
        for op in reversed(self._constants):
            if op in needed:
                needed.update(each.owner for each in values_used_by(op))
        copies: dict[SSAValue, SSAValue] = {}
        block = Block([op.clone(copies) for op in self._constants if op in needed])
        for value in kept:
            assert isinstance(value.owner, Operation)
            name = self._names.claim(f"__hoisted_{value.name_hint or 'tensor'}")
            self._after_startup.insert(util.GlobalOp(name, value.type)).location = value.owner.location
            block.add_op(util.GlobalStoreOp(copies[value], name))
            value.replace_all_uses_with(builder_at(value.owner).insert(util.GlobalLoadOp(name, value.type)).result)
        block.add_op(util.ReturnOp())
        self._after_startup.insert(util.InitializerOp(Region(block)))


@dataclass(frozen=True)
class HoistConstantsPass(ModulePass):
    """Keeps in globals the tensors that are computed from literals and immutable globals alone."""

    name = "flow-hoist-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _Hoisting(op).run(functions_after_startup(op))
