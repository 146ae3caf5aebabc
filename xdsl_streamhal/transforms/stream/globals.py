"""`stream-initialize-globals`: a resource has no literal, so constants become globals that an initializer fills."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, ModuleOp, TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.host_code import (
    functions_after_startup,
    host_functions,
    host_steps,
    is_tensor,
)
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.dialects import flow, util
from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.transforms.building import UniqueNames, builder_at
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices
from xdsl_streamhal.upstream.constants import scalar_at, splat_bytes
from xdsl_streamhal.upstream.syntax import shape_of


def _repeated_element(value: Attribute) -> IntegerAttr | FloatAttr | None:
    return scalar_at(value, 0) if isinstance(value, DenseIntOrFPElementsAttr) and splat_bytes(value) else None


def _as_type(builder: Builder, value: SSAValue, type_: Attribute) -> SSAValue:
    if value.type == type_:
        return value
    dims = Indices(builder).dims(type_, shape_of(value.type))
    return builder.insert(flow.TensorReshapeOp(value, flow.ShapedResult(type_, dims))).result


def _literal(builder: Builder, value: Attribute, type_: Attribute) -> SSAValue:
    if (element := _repeated_element(value)) is not None:
        made = flow.TensorSplatOp(builder.insert(arith.ConstantOp(element)).result, type_of(value) or type_)
    else:
        made = flow.TensorConstantOp(value)
    return _as_type(builder, builder.insert(made).results[0], type_)


@dataclass
class OutlineConstant(RewritePattern):
    """A splat is made where it is needed, and takes no memory between calls."""

    names: UniqueNames
    globals: dict[Attribute, util.GlobalOp] = field(default_factory=dict[Attribute, util.GlobalOp])

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: flow.TensorConstantOp | flow.TensorDynamicConstantOp | arith.ConstantOp, rewriter: PatternRewriter
    ) -> None:
        if not is_tensor(op.result):
            return
        if _repeated_element(op.value) is not None or isinstance(function_around(op), util.InitializerOp):
            rewriter.replace(op, [], [_literal(rewriter, op.value, op.result.type)])
            return
        if op.value not in self.globals:
            name = self.names.claim(f"__constant_{op.result.name_hint or 'tensor'}")
            self.globals[op.value] = util.GlobalOp(name, type_of(op.value) or op.result.type, op.value)
            self.globals[op.value].location = op.location
        variable = self.globals[op.value]
        load = rewriter.insert(util.GlobalLoadOp(variable.sym_name.data, variable.type))
        rewriter.replace(op, [], [_as_type(rewriter, load.result, op.result.type)])


def _drop_startup_globals(module: ModuleOp, variables: dict[str, util.GlobalOp]) -> None:
    """A constant that only initializers read need not outlive them."""
    later, uses = set(functions_after_startup(module)), dict[str, list[Operation]]()
    for op in (each for function in host_functions(module) for each in host_steps(function)):
        if isinstance(op, util.GlobalLoadOp | util.GlobalStoreOp | util.GlobalAddressOp):
            uses.setdefault(op.global_.string_value(), []).append(op)
    for name, variable in list(variables.items()):
        users, is_private = uses.get(name, []), variable.sym_visibility and variable.sym_visibility.data == "private"
        if is_private and all(isinstance(op, util.GlobalLoadOp) and function_around(op) not in later for op in users):
            assert variable.initial_value is not None
            for op in users:
                Rewriter.replace_op(op, [], [_literal(builder_at(op), variable.initial_value, variable.type)])
            Rewriter.erase_op(variables.pop(name))


@dataclass(frozen=True)
class InitializeGlobalsPass(ModulePass):
    """Moves tensor constants into globals, and gives all tensor globals their first values in one initializer."""

    name = "stream-initialize-globals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [outline := OutlineConstant(UniqueNames(op.ops))])
        Rewriter.insert_op([*outline.globals.values()], InsertPoint.at_start(op.body.block))
        tensors = (each for each in op.ops if isinstance(each, util.GlobalOp) and isinstance(each.type, TensorType))
        variables = {each.sym_name.data: each for each in tensors if each.initial_value is not None}
        _drop_startup_globals(op, variables)
        if not variables:
            return
        initializer = util.InitializerOp(Region(Block([end := util.ReturnOp()])))
        earlier = next(iter(host_functions(op)), None)
        Rewriter.insert_op(initializer, InsertPoint.before(earlier) if earlier else InsertPoint.at_end(op.body.block))
        for name, variable in variables.items():
            # IREE wants a global defined before the initializer that fills it.
            variable.detach()
            Rewriter.insert_op(variable, InsertPoint.before(initializer))
            end.location, value = variable.location, variable.properties.pop("initial_value")
            builder_at(end).insert(util.GlobalStoreOp(_literal(builder_at(end), value, variable.type), name))
