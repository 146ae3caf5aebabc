"""What xDSL's own ops do not declare. It is kept here, by name, so that their classes stay untouched and unloaded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import Operation, SSAValue
from xdsl.traits import OpTrait, ReturnLike

from xdsl_streamhal.dialects.common.effects import AllocatesResults, Reads, Writes
from xdsl_streamhal.dialects.common.traits import CallsFunction, Views

_Trait = TypeVar("_Trait", bound=OpTrait)

MISSING_TRAITS: dict[str, tuple[OpTrait, ...]] = {
    "arith.constant": (AllocatesResults(),),
    "bufferization.to_tensor": (Reads("memref"),),
    "func.call": (CallsFunction(),),
    "func.return": (ReturnLike(),),
    "memref.copy": (Reads("source"), Writes("destination")),
    # Nobody can tell what is done with an address.
    "memref.extract_aligned_pointer_as_index": (Writes("source"),),
    "memref.view": (Views("source", "byte_shift"),),
    "stencil.external_load": (Views("field"),),
    "tensor.empty": (AllocatesResults(),),
    "vector.load": (Reads("base"),),
    "vector.maskedload": (Reads("base"),),
    "vector.transfer_read": (Reads("source"),),
}


def trait_of(op: Operation, kind: type[_Trait]) -> _Trait | None:
    """Like `get_trait`, with the missing traits filled in."""
    return next((each for each in MISSING_TRAITS.get(op.name, ()) if isinstance(each, kind)), op.get_trait(kind))


def receivers(op: Operation) -> list[Sequence[SSAValue]] | None:
    """Each list of values that the last operands of a branch, a loop or a terminator of `scf` may become."""
    if op.successors:
        return [[argument for block in op.successors for argument in block.args]]
    parent = op.parent_op()
    match op.name, parent:
        case "scf.for", _:
            return [op.regions[0].block.args[1:], op.results]
        case "scf.while", _:
            return [op.regions[0].block.args]
        case "scf.if" | "scf.index_switch" | "scf.execute_region", _:
            return []
        case "scf.condition", Operation(regions=(_, after)):
            return [after.block.args, parent.results]
        case "scf.yield", Operation(name="scf.for" | "scf.while"):
            return receivers(parent)
        case "scf.yield", Operation():
            return [parent.results]
    return None
