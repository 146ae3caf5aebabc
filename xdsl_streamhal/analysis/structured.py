"""The one form in which everything downstream sees a structured linalg op."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from xdsl_streamhal.upstream.linalg import STRUCTURED_OPS

QUANTIZATIONS = ("iree_linalg_ext.quantize_affine", "iree_linalg_ext.dequantize_affine")


@dataclass(frozen=True)
class Structured:
    """A loop nest that applies a scalar body to elements of its operands."""

    inputs: tuple[SSAValue, ...]
    """Tensors, memrefs or scalars. A scalar's indexing map has no results."""
    outputs: tuple[SSAValue, ...]
    """The initial values of the results, or the memrefs that are written."""
    indexing_maps: tuple[AffineMap, ...]
    """From loop indices to element indices, per input and then per output. Free of symbols."""
    is_reduction: tuple[bool, ...]
    """One flag per loop."""
    body: Block
    """Takes a scalar per input and then per output, and ends in `linalg.yield`."""


def structured_form(op: Operation) -> Structured | None:
    """The loop nest that `op` stands for, or None if it is not a structured op."""
    nest: Any = op
    if op.name in QUANTIZATIONS:
        maps = tuple(each.data for each in nest.indexing_maps)
        return Structured(
            tuple(op.operands[:-1]), (nest.output,), maps, (False,) * maps[0].num_dims, nest.scalar_body().block
        )
    if not isinstance(op, STRUCTURED_OPS):
        return None
    return Structured(
        inputs=tuple(nest.inputs),
        outputs=tuple(nest.outputs),
        indexing_maps=tuple(attr.data for attr in nest.get_indexing_maps()),
        is_reduction=tuple(kind.data != IteratorType.PARALLEL for kind in nest.get_iterator_types()),
        body=nest.body.block,
    )
