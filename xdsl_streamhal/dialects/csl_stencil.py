"""xDSL's `csl_stencil`, with the checks that it lacks and the attribute that bufferization needs."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import stencil
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, TensorType
from xdsl.dialects.csl_stencil import AccessOp, ApplyOp, PrefetchOp, YieldOp
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal import upstream
from xdsl_streamhal.upstream.patching import stricter_check

__all__ = ["BOUNDS_ATTRIBUTE", "AccessOp", "ApplyOp", "PrefetchOp", "YieldOp"]

upstream.mend("csl_stencil")

BOUNDS_ATTRIBUTE = "csl_stencil.bounds"
"""On a memref argument of a function: the `#stencil.bounds` in x and y of the field that it is a column of."""

ONE_COLUMN = "a processing element works on one column, so the bounds must be [0, 0] to [1, 1]"

Neighbour = tuple[int, ...]
LocalType = TensorType[Attribute] | MemRefType[Attribute]


def local_type(type_: Attribute) -> LocalType | None:
    """What one processing element holds of a value: a field's column, or a tensor or memref as it is."""
    held = type_.get_element_type() if isinstance(type_, stencil.StencilType) else type_
    return held if isinstance(held, TensorType | MemRefType) else None


def local_shape(type_: Attribute) -> tuple[int, ...]:
    held = local_type(type_)
    return held.get_shape() if held else ()


def neighbours(op: ApplyOp | PrefetchOp) -> list[Neighbour]:
    """Whose data each row of the received buffer holds."""
    return [swap.neighbor for swap in op.swaps]


def only_communicates(op: ApplyOp) -> bool:
    """Whether the apply is a prefetch. Later uses of its accumulator see what it has gathered, even of a tensor."""
    return not op.dest and not op.res


def margin(column: int, middle: int, what: str) -> int:
    """How many elements lie at each end of a column, outside its middle."""
    if middle > column:
        raise VerifyException(f"{what} {middle} elements, but the column has only {column}")
    if (column - middle) % 2:
        raise VerifyException(
            f"{what} the middle {middle} of a column of {column} elements, which leaves an odd margin of "
            f"{column - middle}; the margin must be equal at both ends"
        )
    return (column - middle) // 2


def _column(type_: Attribute, role: str) -> LocalType:
    column = local_type(type_)
    is_planar = not isinstance(type_, stencil.StencilType) or type_.get_num_dims() == 2
    if column is None or not is_planar or len(column.get_shape()) != 1 or DYNAMIC_INDEX in column.get_shape():
        raise VerifyException(f"expects {role} to be a column of fixed length on a 2-d grid, but it is {type_}")
    return column


def _check_exchange(op: ApplyOp | PrefetchOp, field: Attribute, gathered: Attribute) -> None:
    grid, chunks = op.topo.as_tuple(), op.num_chunks.value.data
    if len(grid) != 2 or min(grid) < 1:
        raise VerifyException(f"expects 'topo' to be a 2-d grid, but it is {'x'.join(map(str, grid))}")
    for index, neighbour in enumerate(swaps := neighbours(op)):
        if len(neighbour) != 2 or not any(neighbour):
            raise VerifyException(f"has {list(neighbour)} in 'swaps', which is not a neighbour in x and y")
        if neighbour in swaps[:index]:
            raise VerifyException(f"has {list(neighbour)} in 'swaps' twice")
    column, target = _column(field, "the field that is sent"), local_type(gathered)
    if target is None or not target.get_shape() or min(target.get_shape()) < 1:
        raise VerifyException(f"expects an accumulator of fixed shape, but it is {gathered}")
    if column.get_element_type() != target.get_element_type():
        raise VerifyException(f"sends {column.get_element_type()}, but its accumulator is {gathered}")
    length = target.get_shape()[-1]
    if chunks < 1 or length % chunks:
        raise VerifyException(f"has {chunks} chunks, which do not divide the column of {length} elements")
    margin(column.get_shape()[0], length, "sends")


def _check_coefficients(op: ApplyOp) -> None:
    offsets = [tuple(each.offset) for each in op.coeffs or ()]
    for index, offset in enumerate(offsets):
        if offset not in neighbours(op):
            raise VerifyException(f"has a coefficient for {list(offset)}, which is not in 'swaps'")
        if offset in offsets[:index]:
            raise VerifyException(f"has two coefficients for {list(offset)}")


def _yielded(op: ApplyOp, index: int, argument_count: int) -> Sequence[Attribute]:
    which, blocks = ("first", "second")[index], op.regions[index].blocks
    if len(blocks) != 1 or not isinstance(last := blocks[0].last_op, YieldOp):
        raise VerifyException(f"expects its {which} region to be one block that ends in 'csl_stencil.yield'")
    if len(blocks[0].args) != argument_count:
        raise VerifyException(
            f"has operands for {argument_count} arguments of its {which} region, which takes {len(blocks[0].args)}"
        )
    return last.operand_types


def _check_results(op: ApplyOp, yielded: Sequence[Attribute]) -> None:
    destinations = [*op.dest.types, *op.res.types]
    stores_itself = all(each in (op.field, *op.args_dexchng) for each in op.dest)
    if not yielded and not op.res and isinstance(op.accumulator.type, MemRefType) and stores_itself:
        return
    if len(yielded) != len(destinations):
        raise VerifyException(
            f"has {len(destinations)} destination{'s' * (len(destinations) != 1)}, "
            f"but its second region yields {len(yielded)} value{'s' * (len(yielded) != 1)}"
        )
    for index, (value, destination) in enumerate(zip(yielded, destinations, strict=True)):
        column = _column(destination, f"destination {index}")
        is_like = type(value) is type(op.accumulator.type) and len(local_shape(value)) == 1
        if not is_like or _column(value, f"yielded value {index}").get_element_type() != column.get_element_type():
            raise VerifyException(f"yields {value}, which does not match destination {index}, a column of {column}")
        margin(column.get_shape()[0], local_shape(value)[0], "stores")


@stricter_check(ApplyOp)
def check_apply(op: ApplyOp) -> None:
    _check_exchange(op, op.field.type, op.accumulator.type)
    _check_coefficients(op)
    if tuple(_yielded(op, 0, 3 + len(op.args_rchunk))) != (op.accumulator.type,):
        raise VerifyException(f"expects its first region to yield the accumulator, a {op.accumulator.type}")
    _check_results(op, _yielded(op, 1, 2 + len(op.args_dexchng)))


@stricter_check(PrefetchOp)
def check_prefetch(op: PrefetchOp) -> None:
    _check_exchange(op, op.input_stencil.type, op.result.type)
    if local_shape(op.result.type)[:-1] != (len(op.swaps),):
        raise VerifyException(f"expects a result with a row per entry of 'swaps', but it is {op.result.type}")


@stricter_check(AccessOp)
def check_access(op: AccessOp) -> None:
    shape = local_shape(op.op.type)
    if len(op.offset) != 2:
        raise VerifyException(f"expects an offset in x and y, but has {list(op.offset)}")
    if any(op.offset) and len(shape) != 2:
        raise VerifyException(f"reads the neighbour {list(op.offset)} from {op.op.type}, which is not received data")
    if local_shape(op.result.type) != shape[-1:]:
        raise VerifyException(f"gives {op.result.type}, which is not a column of {op.op.type}")


def is_on_one_element(op: Operation) -> bool:
    """Whether an apply computes only the column of the processing element that runs it."""
    bounds = op.properties.get("bounds") or next((getattr(each, "bounds", None) for each in op.result_types), None)
    return not isinstance(bounds, stencil.StencilBoundsAttr) or (*bounds.lb, *bounds.ub) == (0, 0, 1, 1)


def obstacle(op: ApplyOp) -> str | None:
    """Why a valid apply can be neither run nor bufferized."""
    if not is_on_one_element(op):
        return ONE_COLUMN
    is_bufferized = isinstance(op.accumulator.type, MemRefType)
    if any(isinstance(each.type, MemRefType) != is_bufferized for each in op.operands if local_type(each.type)):
        return "its operands must be either all memrefs, or all fields and tensors"
    return None
