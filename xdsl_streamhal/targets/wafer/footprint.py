"""How much memory a program needs on each processing element. A PE has no allocator, so this is known beforehand."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_streamhal.analysis.resources.liveness import Liveness
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import HazardError, UnsupportedError, error_at
from xdsl_streamhal.dialects import csl_stencil

_ALLOCATIONS = ("memref.alloc", "memref.alloca", "tensor.empty", "stencil.alloc")
_COPIES = ("memref.copy", "linalg.copy", "tensor.insert_slice")
_VIEWS = {"tensor.extract_slice": 0, "tensor.cast": 0, "tensor.insert_slice": 1, "csl_stencil.access": 0}
"""Ops whose result lies in the memory of an operand."""


@dataclass(frozen=True)
class Share:
    kind: str
    op: Operation
    size: int


@dataclass(frozen=True)
class MemoryPlan:
    shares: Sequence[Share]
    allocations: int
    copies: int

    @property
    def total(self) -> int:
        return sum(share.size for share in self.shares)

    def by_kind(self) -> dict[str, int]:
        kinds = dict.fromkeys(share.kind for share in self.shares if share.size)
        return {kind: sum(share.size for share in self.shares if share.kind == kind) for kind in kinds}

    def check_fits(self, limit: int) -> None:
        used = 0
        for share in self.shares:
            if (used := used + share.size) > limit:
                parts = ", ".join(f"{size} for {kind}" for kind, size in self.by_kind().items())
                message = f"a PE is over its memory: it needs {self.total} bytes ({parts}), but has {limit}"
                raise HazardError(error_at(share.op, f"{message}; --pe-memory sets the limit"))


def _size(op: Operation, type_: Attribute) -> int:
    if csl_stencil.local_type(type_) is None:
        return 0
    if DYNAMIC_INDEX in (shape := csl_stencil.local_shape(type_)):
        raise UnsupportedError(error_at(op, f"a processing element cannot hold {type_}, whose size is not fixed"))
    return element_of(type_).byte_length(math.prod(shape))


def _computed_tensors(op: Operation) -> list[SSAValue]:
    if op.name in (*_ALLOCATIONS, *_VIEWS, "arith.constant", "stencil.access"):
        return []
    return [result for result in op.results if result.type.name == "tensor"]


def _peak_of_tensors(block: Block) -> int:
    """Before bufferization, each computed tensor takes memory from its op to its last use."""
    liveness, ends, owners = Liveness(block), {}, {}
    for op in block.ops:
        owners.update({result: result for result in _computed_tensors(op)})
        if op.name in _VIEWS and op.operands[_VIEWS[op.name]] in owners:
            owners[op.results[0]] = owners[op.operands[_VIEWS[op.name]]]
    for value, owner in owners.items():
        ends[owner] = max(ends.get(owner, 0), liveness.end(value))
    peak, live = 0, {}
    for position, op in enumerate(block.ops):
        live = {value: size for value, size in live.items() if ends[value] >= position}
        live.update({value: _size(op, value.type) for value in _computed_tensors(op)})
        nested = [_peak_of_tensors(inner) for region in op.regions for inner in region.blocks]
        peak = max(peak, sum(live.values()) + max(nested, default=0))
    return peak


def _shares(functions: Sequence[Operation], ops: Sequence[Operation]) -> Iterator[Share]:
    entry = functions[0]
    yield from (Share("fields", entry, _size(entry, each.type)) for each in entry.regions[0].blocks[0].args)
    for op in ops:
        value = op.properties.get("value")
        if op.name in _ALLOCATIONS:
            yield Share("buffers", op, _size(op, op.results[0].type))
        elif op.name == "arith.constant" and isinstance(value, DenseIntOrFPElementsAttr) and not value.is_splat():
            yield Share("constants", op, _size(op, op.results[0].type))  # A splat becomes a scalar operand.
    applies = [op for op in ops if isinstance(op, csl_stencil.ApplyOp)]
    received = [Share("received data", op, _size(op, op.receive_chunk.block.args[0].type)) for op in applies]
    yield from sorted(received, key=lambda share: share.size)[-1:]
    for function in functions:
        peak = max(map(_peak_of_tensors, function.regions[0].blocks), default=0)
        yield Share("tensors", next(iter(applies), function), peak)


def footprint(functions: Sequence[Operation]) -> MemoryPlan:
    """Of the first function, which calls the others. Allocations and copies count ops, not how often they run."""
    ops = [op for function in functions for op in function.walk()]
    results = [op.done_exchange.block.last_op for op in ops if isinstance(op, csl_stencil.ApplyOp)]
    return MemoryPlan(
        list(_shares(functions, ops)),
        allocations=sum((op.name in _ALLOCATIONS) + len(_computed_tensors(op)) for op in ops),
        copies=sum(op.name in _COPIES for op in ops) + sum(len(each.operands) for each in results if each),
    )
