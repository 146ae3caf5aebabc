"""What a function takes and gives, as far as its types and its checks of buffer views say."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, IntegerAttr, ShapedType, StringAttr, TensorType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from xdsl_streamhal.analysis.interfaces import KernelArgument, kernel_arguments
from xdsl_streamhal.analysis.resources import boundary
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.element_codes import element_of_code, is_opaque
from xdsl_streamhal.data.elements import Element, describe, element_of, is_numeric
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import hal, hal_inline, stream
from xdsl_streamhal.upstream.constants import constant_integer


class Kind(Enum):
    """How a value crosses the boundary."""

    SCALAR = auto()
    TENSOR = auto()
    VIEW = auto()
    MEMORY = auto()
    """A memref or the like: it starts as a copy of the input, and its final contents are an output."""
    BYTES = auto()
    LIST = auto()
    FENCE = auto()
    """Like the two below, the caller neither gives nor gets one."""
    TIMEPOINT = auto()
    DEVICE = auto()

    @property
    def is_data(self) -> bool:
        return self not in (Kind.FENCE, Kind.TIMEPOINT, Kind.DEVICE)


_KINDS = {
    "tensor": Kind.TENSOR,
    "vector": Kind.TENSOR,
    "hal.buffer_view": Kind.VIEW,
    "hal.buffer": Kind.BYTES,
    "util.buffer": Kind.BYTES,
    "stream.resource": Kind.BYTES,
    "stream.file": Kind.BYTES,
    "util.list": Kind.LIST,
    "hal.fence": Kind.FENCE,
    "stream.timepoint": Kind.TIMEPOINT,
    "hal.device": Kind.DEVICE,
}


@dataclass(frozen=True)
class Port:
    """An argument or a result."""

    name: str
    kind: Kind
    element: Element | None = None
    shape: tuple[int | None, ...] | None = None
    """None for a size, or for a whole shape, that is not known before the call."""
    origin: Operation | None = None
    """The op that says so."""
    is_signaled_by_program: bool = False
    example_shape: tuple[int, ...] | None = None
    """For a made-up input, where not just any size fits."""
    is_storage: bool = False
    """The program's writes are meant for the caller. Any other argument is a value, which a call leaves unchanged."""
    is_written: bool = False
    """Whether the program may write to the memory that it gets."""
    stored_result: int | None = None
    """The tensor result that belongs in this storage."""
    was_tensor: bool = False
    """Whether it is a view only because the target has lowered the function."""

    def __str__(self) -> str:
        return "any array" if self.shape is None else describe(self.shape, self.element)


@dataclass(frozen=True)
class FunctionSignature:
    function: Operation
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"

    @property
    def name(self) -> str:
        return symbol_name(self.function)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(port for port in self.arguments if port.kind.is_data)

    @property
    def outputs(self) -> tuple[Port, ...]:
        results = (port for port in self.results if port.kind.is_data)
        return (*results, *(port for port in self.arguments if port.kind is Kind.MEMORY))


def function_type(function: Operation) -> FunctionType | None:
    type_ = function.get_attr_or_prop("function_type")
    return type_ if isinstance(type_, FunctionType) else None


def functions_in(module: Operation, public_only: bool = True) -> list[Operation]:
    """The functions that have a body, in module order."""
    return [
        op
        for op in module.regions[0].ops
        if symbol_name(op)
        and function_type(op)
        and op.regions[0].blocks
        and not (public_only and op.get_attr_or_prop("sym_visibility") == StringAttr("private"))
    ]


def port_of_type(name: str, type_: Attribute, origin: Operation) -> Port:
    kind = _KINDS.get(type_.name)
    if isinstance(type_, ShapedType):
        # The elements of a stencil field may be columns.
        column = getattr(type_, "element_type", None) if type_.name == "stencil.field" else None
        sizes = (*type_.get_shape(), *(column.get_shape() if isinstance(column, ShapedType) else ()))
        shape = tuple(None if size == DYNAMIC_INDEX else size for size in sizes)
        return Port(name, kind or Kind.MEMORY, element_of(type_), shape, origin)
    if is_numeric(type_):
        return Port(name, Kind.SCALAR, element_of(type_), (), origin)
    if kind is None:
        raise Fault(f"{name} has the type {type_}, which cannot be passed as an array")
    return Port(name, kind, origin=origin)


def signature_of(flow: MemoryFlow, function: Operation) -> FunctionSignature:
    type_, entry = function_type(function), function.regions[0].first_block
    if type_ is None or entry is None:
        raise Fault(f"@{symbol_name(function)} is only declared")
    results = [_result(function, index, result) for index, result in enumerate(type_.outputs)]
    arguments = (_with_effects(flow, _argument(function, each), each, results) for each in entry.args)
    from_interface = (_interface_port(function, each) for each in (() if entry.args else kernel_arguments(function)))
    return FunctionSignature(function, (*arguments, *from_interface), tuple(results))


def _interface_port(function: Operation, argument: KernelArgument) -> Port:
    origin = next((each.owner for each in argument.values if isinstance(each.owner, Operation)), function)
    length = argument.least_length
    return replace(port_of_type(argument.name, argument.type, origin), example_shape=(length,) if length else None)


def _result(function: Operation, index: int, type_: Attribute) -> Port:
    """Importers give signless tensors, and declare those that are unsigned."""
    port = port_of_type(f"result {index}", type_, function)
    dictionaries = getattr(function.get_attr_or_prop("res_attrs"), "data", ())
    declared = dictionaries[index].data.get(boundary.TENSOR_ATTRIBUTE) if index < len(dictionaries) else None
    if isinstance(declared, TensorType) and isinstance(type_, TensorType):
        is_unsigned_twin = str(declared.element_type) == f"u{type_.element_type}"
        return replace(port, element=element_of(declared)) if is_unsigned_twin else port
    return port


def _with_effects(flow: MemoryFlow, port: Port, value: BlockArgument, results: list[Port]) -> Port:
    output = boundary.attributes_of(value).get(boundary.OUTPUT_ATTRIBUTE)
    number = output.value.data if isinstance(output, IntegerAttr) else -1
    can_store = port.kind in (Kind.TENSOR, Kind.VIEW, Kind.BYTES)
    if can_store and number in range(len(results)) and results[number].kind is Kind.TENSOR:
        return replace(port, is_storage=True, is_written=True, stored_result=number)
    if port.kind not in (Kind.VIEW, Kind.BYTES, Kind.LIST):
        return port
    is_storage = port.kind is Kind.BYTES or (port.kind is Kind.VIEW and boundary.is_output_storage(value))
    return replace(port, is_storage=is_storage, is_written=flow.may_be_written(value))


def _argument(function: Operation, value: BlockArgument) -> Port:
    port = port_of_type(f"argument {value.index}", value.type, function)
    users = list(boundary.users_through_calls(value))
    if port.kind is Kind.FENCE:
        is_last = value.index == len(value.block.args) - 1
        is_signal = is_last and function.attributes.get("iree.abi.model") == StringAttr("coarse-fences")
        signalers = (stream.TimepointChainExternalOp, hal.FenceSignalOp, hal.TensorBarrierOp)
        is_signal = is_signal or any(isinstance(op, signalers) for op in users)
        return Port(port.name, port.kind, origin=function, is_signaled_by_program=is_signal)
    if port.kind not in (Kind.VIEW, Kind.BYTES):
        return port
    for op in users:
        if isinstance(op, hal.BufferViewAssertOp | hal_inline.BufferViewAssertOp):
            code = _constant(op.element_type)
            element = None if code is None or is_opaque(code) else element_of_code(code)
            return Port(port.name, port.kind, element, tuple(map(_constant, op.shape)), op)
    tensors = [(op.result_encoding, op) for op in users if isinstance(op, stream.TensorImportOp)]
    tensors += [(op.target_encoding, op) for op in users if isinstance(op, hal.TensorImportOp) and not op.byte_offset]
    tensors += [(op.source.type, op) for op in users if isinstance(op, hal.TensorAliasOp) and port.kind is Kind.VIEW]
    for tensor, op in [*tensors, (boundary.attributes_of(value).get(boundary.TENSOR_ATTRIBUTE), function)]:
        if isinstance(tensor, TensorType):
            return replace(port_of_type(port.name, tensor, op), kind=port.kind)
    return port


def _constant(value: SSAValue) -> int | None:
    if isinstance(value.owner, hal.ElementTypeOp):
        return hal.element_type_code(value.owner.type)
    return constant_integer(value)
