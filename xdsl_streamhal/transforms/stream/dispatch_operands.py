"""`stream-pack-dispatch-operands`: a kernel's scalars travel as 32-bit words, which is all that IREE's HAL carries."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, complex
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    ComplexType,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerType,
    ModuleOp,
    Signedness,
    TensorType,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from xdsl_streamhal.analysis.resources.calls import host_ops
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import SizedValue
from xdsl_streamhal.dialects.stream.arguments import Binding
from xdsl_streamhal.dialects.stream.traits import Access
from xdsl_streamhal.transforms.building import builder_at, constant, retyped
from xdsl_streamhal.upstream.core.symbols import find_symbol


def _word_count(type_: Attribute) -> int:
    """Zero for what stays as it is."""
    if isinstance(type_, ComplexType):
        return 2 * (_word_count(type_.element_type) or 1)
    if isinstance(type_, IntegerType) and (type_ == i32 or type_.signedness.data is not Signedness.SIGNLESS):
        return 0
    bits = type_.bitwidth if isinstance(type_, IntegerType | AnyFloat) else 64 * isinstance(type_, IndexType)
    return -(-bits // 32) if bits <= 64 else 0


def _words(value: SSAValue, builder: Builder) -> list[SSAValue]:
    def made(op: Operation) -> SSAValue:
        return builder.insert(op).results[0]

    type_ = value.type
    if not _word_count(type_):
        return [value]
    if isinstance(type_, ComplexType):
        return [word for part in (complex.ReOp, complex.ImOp) for word in _words(made(part(value)), builder)]
    if isinstance(type_, AnyFloat):
        return _words(made(arith.BitcastOp(value, IntegerType(type_.bitwidth))), builder)
    if isinstance(type_, IndexType):
        return _words(made(arith.IndexCastOp(value, i64)), builder)
    if type_ != i64:
        return _words(made(arith.ExtUIOp(value, i32 if _word_count(type_) == 1 else i64)), builder)
    high = made(arith.ShRUIOp(value, constant(builder, 32, i64)))
    return [made(arith.TruncIOp(each, i32)) for each in (value, high)]


def _from_words(words: Iterator[SSAValue], type_: Attribute, builder: Builder) -> SSAValue:
    def made(op: Operation) -> SSAValue:
        return builder.insert(op).results[0]

    if not _word_count(type_):
        return next(words)
    if isinstance(type_, ComplexType):
        real, imaginary = (_from_words(words, type_.element_type, builder) for _ in range(2))
        return made(complex.CreateOp(real, imaginary, type_))
    if isinstance(type_, AnyFloat):
        return made(arith.BitcastOp(_from_words(words, IntegerType(type_.bitwidth), builder), type_))
    if isinstance(type_, IndexType):
        return made(arith.IndexCastOp(_from_words(words, i64, builder), type_))
    if type_ != i64:
        assert isinstance(type_, IntegerType)
        return made(arith.TruncIOp(_from_words(words, i32 if _word_count(type_) == 1 else i64, builder), type_))
    low, high = (made(arith.ExtUIOp(next(words), i64)) for _ in range(2))
    return made(arith.OrIOp(low, made(arith.ShLIOp(high, constant(builder, 32, i64)))))


def _pack_arguments(kernel: Operation) -> None:
    entry = kernel.regions[0].blocks[0]
    assert entry.first_op is not None
    builder, old = builder_at(entry.first_op), kernel.properties.get("arg_attrs")
    attributes = dict(zip(entry.args, old, strict=True)) if isinstance(old, ArrayAttr) else {}
    for argument in [each for each in entry.args if _word_count(each.type)]:
        words = [entry.insert_arg(i32, argument.index) for _ in range(_word_count(argument.type))]
        argument.replace_all_uses_with(_from_words(iter(words), argument.type, builder))
        entry.erase_arg(argument)
    kernel.properties["function_type"] = FunctionType.from_lists(entry.arg_types, [])
    if attributes:
        kernel.properties["arg_attrs"] = ArrayAttr([attributes.get(each, DictionaryAttr({})) for each in entry.args])


def _as_bytes(type_: Attribute) -> TensorType | None:
    return TensorType(i8, type_.get_shape()) if isinstance(type_, TensorType) and type_.element_type == i1 else None


def _bind_flags_as_bytes(kernel: Operation) -> None:
    """An `i1` takes a byte of memory, and IREE's code generators need that said."""
    for op in list(kernel.walk()):
        if isinstance(op, stream.BindingSubspanOp) and isinstance(type_ := op.result.type, ext.DispatchTensorType):
            if wide := _as_bytes(type_.bound_type):
                Rewriter.replace_value_with_new_type(op.result, ext.DispatchTensorType(type_.access, wide))
        elif isinstance(op, ext.DispatchTensorStoreOp) and (wide := _as_bytes(op.value.type)):
            op.operands[0] = builder_at(op).insert(arith.ExtUIOp.build(operands=[op.value], result_types=[wide])).result
        elif isinstance(op, ext.DispatchTensorLoadOp) and (wide := _as_bytes(narrow := op.result.type)):
            loaded = builder_at(op).insert(retyped(op, op.operands, [wide])).results[0]
            flags = builder_at(op).insert(arith.TruncIOp.build(operands=[loaded], result_types=[narrow]))
            Rewriter.replace_op(op, [], flags.results)


def _pack_operands(op: stream.CmdDispatchOp) -> None:
    region = op.parent_op()
    while region is not None and not isinstance(region, stream.CmdExecuteOp):
        region = region.parent_op()
    builder = builder_at(region or op)
    words = [word for each in op.uniform_operands for word in _words(each, builder)]
    columns = op.resource_accesses, op.resources, op.resource_sizes, op.resource_offsets, op.resource_lengths
    bindings = [
        Binding(Access(access.value.data), SizedValue(resource, size), offset, length)
        for access, resource, size, offset, length in zip(*columns, strict=True)
    ]
    new = stream.CmdDispatchOp(op.entry_points.data, op.workload, words, bindings)
    new.attributes, new.location = op.attributes, op.location
    Rewriter.replace_op(op, new)


@dataclass(frozen=True)
class PackDispatchOperandsPass(ModulePass):
    """Splits and widens the scalar operands of dispatches into `i32`, and puts them together again in the kernels."""

    name = "stream-pack-dispatch-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        exports = [each for top in op.ops if isinstance(top, stream.ExecutableOp) for each in top.exports]
        kernels = {each: kernel for each in exports if (kernel := each.function()) and kernel.regions[0].blocks}
        for dispatch in [each for each in host_ops(op) if isinstance(each, stream.CmdDispatchOp)]:
            has_code = find_symbol(dispatch, dispatch.entry_points.data[0], may_be_absent=True) in kernels
            if has_code and any(_word_count(each.type) for each in dispatch.uniform_operands):
                _pack_operands(dispatch)
        for kernel in dict.fromkeys(kernels.values()):
            _pack_arguments(kernel)
            _bind_flags_as_bytes(kernel)
