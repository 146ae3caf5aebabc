"""`flow-expand-shapes`: wherever a tensor with dynamic sizes goes, they go along as index values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import cf, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.host_code import has_host_regions, host_blocks, host_functions, host_steps
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import flow, util
from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.transforms.building import INDEX, UniqueNames, builder_at
from xdsl_streamhal.transforms.flow.shapes import Shapes, is_dynamic
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices
from xdsl_streamhal.upstream.constants import constant_integer
from xdsl_streamhal.upstream.syntax import shape_of
from xdsl_streamhal.upstream.tensor import RankOp

_Giver = util.CallOp | util.ReturnOp | cf.BranchOp | scf.YieldOp | scf.ConditionOp | scf.ForOp | scf.WhileOp


def _dim_types(types: Iterable[Attribute]) -> list[Attribute]:
    tensors = (each for each in types if each.name == "tensor")
    return [INDEX for each in tensors for size in shape_of(each) if size == DYNAMIC_INDEX]


def _tie(values: Sequence[SSAValue], dims: Iterable[SSAValue], point: InsertPoint) -> None:
    remaining = iter(dims)
    for value in filter(is_dynamic, values):
        tie = flow.TensorTieShapeOp(flow.ShapedValue(value, [next(remaining) for _ in _dim_types([value.type])]))
        value.replace_uses_with_if(tie.result, lambda use, tie=tie: use.operation is not tie)
        Rewriter.insert_op(tie, point)


def _receive_in_block(block: Block) -> None:
    old = block.args
    dims = [block.insert_arg(each, len(block.args)) for each in _dim_types(block.arg_types)]
    _tie(old, dims, InsertPoint.at_start(block))


def _receive_from(op: Operation) -> None:
    count, types = len(op.results), [*op.result_types, *_dim_types(op.result_types)]
    regions = [op.detach_region(0) for _ in tuple(op.regions)]
    new = op.create(
        operands=op.operands, result_types=types, properties=op.properties, attributes=op.attributes, regions=regions
    )
    new.location = op.location
    new.properties.pop("res_attrs", None)
    Rewriter.replace_op(op, new, new.results[:count])
    _tie(new.results[:count], new.results[count:], InsertPoint.after(new))


class _Expansion:
    def __init__(self, module: ModuleOp) -> None:
        self.shapes, names = Shapes(), UniqueNames(module.ops)
        self._sizes_of_global: dict[str, list[str]] = {}
        for variable in [op for op in module.ops if isinstance(op, util.GlobalOp) and _dim_types([op.type])]:
            shape, sizes = shape_of(variable.type), self._sizes_of_global.setdefault(variable.sym_name.data, [])
            first = shape_of(variable.initial_value and type_of(variable.initial_value)) or [0] * len(shape)
            for dimension in (each for each, size in enumerate(shape) if size == DYNAMIC_INDEX):
                sizes.append(names.claim(f"{variable.sym_name.data}__d{dimension}"))
                value, is_mutable = IntegerAttr(first[dimension], INDEX), variable.is_mutable is not None
                size = util.GlobalOp(sizes[-1], INDEX, value if variable.initial_value else None, is_mutable=is_mutable)
                Rewriter.insert_op(size, InsertPoint.before(variable))

    def receive(self, function: Operation) -> None:
        for block in host_blocks(function):
            _receive_in_block(block)
        for op in list(host_steps(function)):
            if isinstance(op, util.GlobalLoadOp) and is_dynamic(op.result):
                names, builder = self._sizes_of_global[op.global_.string_value()], builder_at(op)
                dims = [builder.insert(util.GlobalLoadOp(name, INDEX)).result for name in names]
                _tie(op.results, dims, InsertPoint.after(op))
            elif (has_host_regions(op) or isinstance(op, util.CallOp)) and any(map(is_dynamic, op.results)):
                _receive_from(op)
        if isinstance(function, util.FuncOp):
            inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
            if _dim_types([*inputs, *outputs]):
                lists = ([*types, *_dim_types(types)] for types in (inputs, outputs))
                function.function_type = FunctionType.from_lists(*lists)
                for name in ("arg_attrs", "res_attrs", "tied_operands"):
                    function.properties.pop(name, None)

    def give(self, function: Operation) -> None:
        self.shapes.learn(function)
        for op in [each for each in host_steps(function) if any(map(is_dynamic, each.operands))]:

            def with_dims(values: Sequence[SSAValue], op: Operation = op) -> list[SSAValue]:
                return [*values, *(size for each in filter(is_dynamic, values) for size in self.shapes.dims(each, op))]

            if isinstance(op, _Giver):
                op.operands = with_dims(op.operands)
                op.properties.pop("arg_attrs", None)
            elif isinstance(op, cf.ConditionalBranchOp):
                then, otherwise = with_dims(op.then_arguments), with_dims(op.else_arguments)
                builder_at(op).insert(cf.ConditionalBranchOp(op.cond, op.then_block, then, op.else_block, otherwise))
                Rewriter.erase_op(op)
            elif isinstance(op, util.GlobalStoreOp):
                names = self._sizes_of_global[op.global_.string_value()]
                for size, name in zip(self.shapes.dims(op.value, op), names, strict=True):
                    builder_at(op).insert(util.GlobalStoreOp(size, name))
            elif op.successors:
                raise PassError(error_at(op, f"'{op.name}' op cannot be sized: it passes a tensor of dynamic shape"))


@dataclass
class ResolveDimension(RewritePattern):
    shapes: Shapes

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.DimOp | RankOp, rewriter: PatternRewriter) -> None:
        indices, shape = Indices(rewriter), self.shapes.of(op.operands[0])
        if isinstance(op, RankOp):
            size = len(shape)
        elif (dimension := constant_integer(op.index)) in range(len(shape)):
            size = shape[dimension or 0]
        else:
            indices.require("ult", op.index, len(shape), f"the tensor has only {len(shape)} dimensions")
            size = indices.pick(op.index, shape or [0])
        self.shapes.replace(op.results[0], size)
        rewriter.replace(op, [], [indices.value(size)])


class LowerDynamicResize(RewritePattern):
    """The tables of a native resize are made from its sizes. Where those are dynamic, it is a plain loop nest."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name == "fusion.resize" and any(map(is_dynamic, (*op.operands, *op.results))):
            from xdsl_streamhal.transforms.fusion.to_linalg import LowerResize

            upstream.mend("arith", "linalg", "tensor")
            LowerResize().match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class ExpandShapesPass(ModulePass):
    """Passes dynamic sizes through calls, control flow and globals, and answers each `tensor.dim` from them."""

    name = "flow-expand-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [LowerDynamicResize()])
        expansion, functions = _Expansion(op), host_functions(op)
        for function in functions:
            expansion.receive(function)
        for function in functions:
            expansion.give(function)
        rewrite_host_code(op, [ResolveDimension(expansion.shapes)])
