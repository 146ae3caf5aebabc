"""`flow-wrap-entry-points`: the calling convention. Tensors cross the module's edge as buffer views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.host_code import host_functions, host_steps
from xdsl_streamhal.analysis.resources.boundary import OUTPUT_ATTRIBUTE, TENSOR_ATTRIBUTE
from xdsl_streamhal.analysis.resources.calls import callee_of
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import flow, hal, util
from xdsl_streamhal.transforms.building import UniqueNames, builder_at, constant

_VIEW = hal.BufferViewType()


def _as_view(type_: Attribute) -> Attribute:
    return _VIEW if isinstance(type_, TensorType) else type_


def _has_tensors(function: util.FuncOp) -> bool:
    return any(
        isinstance(each, TensorType) for each in (*function.function_type.inputs, *function.function_type.outputs)
    )


def _with_views(type_: FunctionType) -> FunctionType:
    return FunctionType.from_lists([*map(_as_view, type_.inputs)], [*map(_as_view, type_.outputs)])


def _attributes(dictionaries: ArrayAttr[DictionaryAttr] | None, place: int) -> Mapping[str, Attribute]:
    return dictionaries.data[place].data if dictionaries else {}


def _encoding(type_: TensorType, attributes: Mapping[str, Attribute], user: Operation) -> Attribute:
    """The tensor as the caller sees it."""
    plain = TensorType(i64, type_.get_shape()) if isinstance(type_.element_type, IndexType) else type_
    encoding = attributes.get(TENSOR_ATTRIBUTE, plain)
    if isinstance(encoding, TensorType):
        with suppress(ValueError):
            hal.element_type_code(encoding.element_type)
            return encoding
    raise PassError(error_at(user, f"'{user.name}' op cannot be called: no buffer view holds {encoding}"))


def _dynamic(type_: TensorType) -> list[int]:
    return [dimension for dimension, size in enumerate(type_.get_shape()) if size == DYNAMIC_INDEX]


def _imported(builder: Builder, view: SSAValue, type_: TensorType, encoding: Attribute, name: str) -> SSAValue:
    dims = [builder.insert(hal.BufferViewDimOp(view, each)).result for each in _dynamic(type_)]
    return builder.insert(hal.TensorImportOp(view, flow.ShapedResult(type_, dims), name, encoding=encoding)).results[0]


def _shaped(builder: Builder, value: SSAValue) -> flow.ShapedValue:
    assert isinstance(value.type, TensorType)
    dims = (tensor.DimOp(value, constant(builder, each)) for each in _dynamic(value.type))
    return flow.ShapedValue(value, [builder.insert(each).result for each in dims])


def _export_results(end: Operation, function: util.FuncOp, storage: Mapping[int, SSAValue]) -> None:
    builder = builder_at(end)
    for place, value in enumerate(tuple(end.operands)):
        if isinstance(value.type, TensorType):
            shaped = _shaped(builder, value)
            if place in storage:
                shaped = shaped._replace(value=builder.insert(hal.TensorAliasOp(shaped, storage[place])).results[0])
            encoding = _encoding(value.type, _attributes(function.res_attrs, place), function)
            export = hal.TensorExportOp(shaped, f"output{place}", encoding=encoding)
            end.operands[place] = builder.insert(export).results[0]


def _take_views(function: util.FuncOp) -> None:
    entry, storage = function.body.blocks[0], dict[int, SSAValue]()
    builder = builder_at(entry.ops.first or function, function)
    for old in entry.args:
        place, argument, attributes = old.index, old, _attributes(function.arg_attrs, old.index)
        if isinstance(type_ := old.type, TensorType):
            argument = entry.insert_arg(_VIEW, place)
            imported = _imported(builder, argument, type_, _encoding(type_, attributes, function), f"input{place}")
            imported.name_hint = old.name_hint
            old.replace_all_uses_with(imported)
            entry.erase_arg(old)
        if isinstance(output := attributes.get(OUTPUT_ATTRIBUTE), IntegerAttr):
            storage[output.value.data] = argument
    for block in function.body.blocks:
        if isinstance(block.last_op, util.ReturnOp):
            _export_results(block.last_op, function, storage)
    function.function_type = _with_views(function.function_type)
    function.attributes["iree.abi.stub"] = UnitAttr()
    for name in ("arg_attrs", "res_attrs", "tied_operands"):
        function.properties.pop(name, None)


def _forwarder(name: str, like: util.FuncOp, visibility: str | None) -> util.FuncOp:
    new = util.FuncOp(name, like.function_type, Region(Block(arg_types=like.function_type.inputs)), visibility)
    new.location = like.location
    Rewriter.insert_op(new, InsertPoint.before(like))
    return new


def _wrap_called(function: util.FuncOp, inner_name: str) -> util.FuncOp:
    """The module's own calls go on passing tensors, to a private function."""
    outer = _forwarder(function.sym_name.data, function, function.sym_visibility and function.sym_visibility.data)
    call = util.CallOp(inner_name, outer.body.block.args, function.function_type.outputs.data)
    outer.body.block.add_ops([call, util.ReturnOp(*call.results)])
    outer.properties |= {
        name: function.properties.pop(name) for name in ("arg_attrs", "res_attrs") if name in function.properties
    }
    function.sym_name, function.sym_visibility = StringAttr(inner_name), StringAttr("private")
    return outer


def _wrap_external(function: util.FuncOp, wrapper_name: str) -> None:
    """The external function gets copies, since it may write to them or keep them."""
    wrapper, type_ = _forwarder(wrapper_name, function, "private"), function.function_type
    builder, operands = Builder(InsertPoint.at_end(wrapper.body.block)), list[SSAValue]()
    for argument in wrapper.body.block.args:
        value: SSAValue = argument
        if isinstance(argument.type, TensorType):
            shaped = _shaped(builder, argument)
            copy = shaped._replace(value=builder.insert(flow.TensorCloneOp(shaped)).result)
            export = hal.TensorExportOp(copy, encoding=_encoding(argument.type, {}, function))
            value = builder.insert(export).results[0]
        operands.append(value)
    function.function_type = _with_views(type_)
    call = builder.insert(util.CallOp(function.sym_name.data, operands, function.function_type.outputs.data))
    results = [
        _imported(builder, value, own, _encoding(own, {}, function), f"result{value.index}")
        if isinstance(own, TensorType)
        else value
        for value, own in zip(call.results, type_.outputs, strict=True)
    ]
    builder.insert(util.ReturnOp(*results))


def _replace(old: Operation, new: Operation) -> None:
    new.location = old.location
    new.attributes |= old.attributes
    Rewriter.replace_op(old, new)


def _use_util_functions(module: ModuleOp) -> None:
    for function in host_functions(module):
        for op in host_steps(function):
            if isinstance(op, func.CallOp):
                _replace(op, util.CallOp(op.callee, op.operands, op.result_types))
            elif isinstance(op, func.ReturnOp):
                _replace(op, util.ReturnOp(*op.operands))
        if isinstance(function, func.FuncOp):
            visibility = function.sym_visibility.data if function.sym_visibility else "public"
            new = util.FuncOp(function.sym_name.data, function.function_type, function.detach_region(0), visibility)
            new.properties |= {
                name: each for name in ("arg_attrs", "res_attrs") if (each := function.properties.get(name))
            }
            _replace(function, new)


def _calls_by_callee(functions: Sequence[Operation]) -> dict[str, list[Operation]]:
    calls: dict[str, list[Operation]] = {}
    for op in (each for function in functions for each in host_steps(function)):
        if callee := callee_of(op):
            calls.setdefault(callee.string_value(), []).append(op)
    return calls


@dataclass(frozen=True)
class WrapEntryPointsPass(ModulePass):
    """Gives public and external functions buffer views for their tensors, and makes every function a `util.func`."""

    name = "flow-wrap-entry-points"

    private: bool = False
    """Whether private functions can be called from outside too."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _use_util_functions(op)
        functions, names = host_functions(op), UniqueNames(op.ops)
        calls = _calls_by_callee(functions)
        for function in (each for each in functions if isinstance(each, util.FuncOp) and _has_tensors(each)):
            if not (function.is_declaration or self.private or function.sym_visibility != StringAttr("private")):
                continue
            if callers := calls.get(function.sym_name.data):
                inner = names.claim(f"_{function.sym_name.data}")
                for call in callers:
                    call.properties["callee"] = SymbolRefAttr(inner)
                if function.is_declaration:
                    _wrap_external(function, inner)
                else:
                    _take_views(_wrap_called(function, inner))
            elif function.is_declaration:
                function.function_type = _with_views(function.function_type)
            else:
                _take_views(function)
