"""A dispatch as a function on tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    NoneAttr,
    TensorType,
    f32,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import hal, util
from xdsl_streamhal.dialects.iree_encoding import SetEncodingOp, UnsetEncodingOp
from xdsl_streamhal.pipelines import printed
from xdsl_streamhal.upstream.syntax import shape_of
from xdsl_streamhal.validation.dispatches.cases import Case, NotSelfContained, carried, carrier
from xdsl_streamhal.validation.recording import Launch, Transferred

_TRANSPARENT = ("util.assume.int", "iree_tensor_ext.dispatch.workload.ordinal")
_OF_THE_LAUNCH = ("stream.", "flow.dispatch.", "hal.interface.", "hal.executable.")


def on_tensors(launch: Launch, lookup: Callable[[Operation, Any], Operation]) -> Case:
    """`func.func @main` on tensors: the kernel's loads are its arguments, its stores its results."""
    body = launch.kernel.regions[0]
    if len(body.blocks) > 1 or any(
        op.parent is not body.block for op in (each.op for each in launch.loads + launch.stores)
    ):
        raise NotSelfContained("it loads or stores in a loop, a branch or a call")
    block, values = Block(), dict[SSAValue, SSAValue]()
    for load in launch.loads:
        values[load.op.results[0]] = _argument(block, load)
    results = [store.op.operands[0] for store in launch.stores]
    if any(map(_is_encoded, (*values, *results))) and any(
        DYNAMIC_INDEX in shape_of(each.type) for each in (*values, *results)
    ):
        raise NotSelfContained("its bindings do not say from which dynamic sizes its tensors were encoded")
    needed = _needed_values(body.block, results, set(values))
    for argument, value in zip(body.block.args, launch.arguments, strict=False):
        if argument in needed:
            block.add_op(constant := constant_for(argument, value))
            values[argument] = constant.result
    for op in body.block.ops:
        if op.name in _TRANSPARENT:
            values |= {
                result: values[each] for result, each in zip(op.results, op.operands, strict=True) if result in needed
            }
        elif isinstance(op, hal.InterfaceConstantLoadOp) and op.result.type == i32 and op.result in needed:
            block.add_op(constant := constant_for(op.result, launch.arguments[op.ordinal.value.data]))
            values[op.result] = constant.result
        elif any(result in needed and result not in values for result in op.results):
            block.add_op(op.clone(values))
    block.add_op(returned := func.ReturnOp(*(_result(block, values[result]) for result in results)))
    main = func.FuncOp("main", (block.arg_types, returned.operand_types), Region(block))
    inputs, outputs = ([carried(each.values, each.element) for each in side] for side in (launch.loads, launch.stores))
    return Case(printed(ModuleOp([*_helpers(launch.kernel, lookup), main])), inputs, outputs)


def _is_encoded(value: SSAValue) -> bool:
    """A public function cannot take or give such a tensor."""
    return isinstance(value.type, TensorType) and value.type.encoding != NoneAttr()


def _carrier_type(type_: Attribute) -> Attribute:
    assert isinstance(type_, TensorType)
    element = element_of(type_)
    if (other := carrier(element)) is element:
        return type_
    return TensorType(f32 if other.kind == "float" else IntegerType(other.bits), type_.get_shape())


def _converted(block: Block, value: SSAValue, type_: Attribute) -> SSAValue:
    """To or from a carrier. Barriers keep the conversion out of the dispatch that is under test."""
    source, target = element_of(value.type), element_of(type_)
    if source == target:
        return value
    if "index" in (source.name, target.name):
        conversion = arith.IndexCastOp
    elif source.kind == "integer":
        conversion = arith.ExtSIOp if source.bits < target.bits else arith.TruncIOp
    else:
        conversion = arith.ExtFOp if source.bits < target.bits else arith.TruncFOp
    barrier = util.OptimizationBarrierOp
    for op_type, result_type in ((barrier, value.type), (conversion, type_), (barrier, type_)):
        block.add_op(op := op_type.create(operands=[value], result_types=[result_type]))
        value = op.results[0]
    return value


def _argument(block: Block, load: Transferred) -> SSAValue:
    loaded = load.op.results[0].type
    assert isinstance(loaded, TensorType)
    static = TensorType(loaded.element_type, load.values.shape)
    value = _converted(block, block.insert_arg(_carrier_type(static), len(block.args)), static)
    if _is_encoded(load.op.results[0]):
        block.add_op(encoded := SetEncodingOp(value, loaded))
        value = encoded.result
    elif static != loaded:
        block.add_op(cast := tensor.CastOp(value, loaded))
        value = cast.dest
    return value


def _result(block: Block, value: SSAValue) -> SSAValue:
    if _is_encoded(value):
        block.add_op(decoded := UnsetEncodingOp(value))
        value = decoded.result
    return _converted(block, value, _carrier_type(value.type))


def _needed_values(block: Block, results: Sequence[SSAValue], given: set[SSAValue]) -> set[SSAValue]:
    needed = set(results)
    for op in reversed(block.ops):
        if op.name in _TRANSPARENT:
            needed.update(each for each, result in zip(op.operands, op.results, strict=True) if result in needed)
        elif any(result in needed and result not in given for result in op.results):
            if not (isinstance(op, hal.InterfaceConstantLoadOp) and op.result.type == i32) and any(
                each.name.startswith(_OF_THE_LAUNCH) for each in op.walk()
            ):
                raise NotSelfContained("it reads its bindings or its grid directly")
            needed.update(operand for nested in op.walk() for operand in nested.operands)
    return needed


def constant_for(argument: SSAValue, value: Any) -> arith.ConstantOp:
    if isinstance(argument.type, IntegerType | IndexType):
        return arith.ConstantOp(IntegerAttr(int(value), argument.type))
    if isinstance(argument.type, AnyFloat):
        return arith.ConstantOp(FloatAttr(float(value), argument.type))
    raise NotSelfContained(f"it uses a {argument.type} directly")


def _helpers(kernel: Operation, lookup: Callable[[Operation, Any], Operation]) -> list[Operation]:
    functions = [kernel]
    for function in functions:
        callees = (lookup(op, op.properties["callee"]) for op in function.walk() if "callee" in op.properties)
        functions += [each for each in dict.fromkeys(callees) if each not in functions]
    if any(symbol_name(each) == "main" for each in functions[1:]):
        raise NotSelfContained("it calls a function named main")
    return [each.clone() for each in functions[1:]]
