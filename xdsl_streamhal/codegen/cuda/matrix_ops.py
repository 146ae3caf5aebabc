"""Matrix instructions, as `mma.sync`."""

from __future__ import annotations

import numpy as np

from xdsl_streamhal.codegen.cuda.numbers import Number, number_of
from xdsl_streamhal.codegen.cuda.source import Refusal
from xdsl_streamhal.codegen.cuda.values import Registers, variable_of
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.interpreter.vectors import placed
from xdsl_streamhal.upstream.syntax import shape_of

_HELPERS = {
    "NV_MMA_SYNC_F32_16x8x16_F16": "mma_f32_f16",
    "NV_MMA_SYNC_F32_16x8x16_BF16": "mma_f32_bf16",
    "NV_MMA_SYNC_F16_16x8x16_F16": "mma_f16_f16",
}
_WORD = Number("u32", 32)
_LHS_ORDER = [0, 2, 1, 3]
"""IREE numbers the quarters of the left tile row by row, and PTX column by column."""


@RULES.add
def multiply(writer: Writer, op: InnerTiledOp) -> list[Registers]:
    intrinsic = op.intrinsic
    if intrinsic is None or intrinsic.name not in _HELPERS:
        raise Refusal(f"the intrinsics with a form there are {', '.join(_HELPERS)}")
    if problem := writer.workgroup.lack_for(intrinsic) if op.is_distributed else "no anchor reaches its operands":
        raise Refusal(problem)
    if writer.active_lanes != writer.all_lanes:
        writer.body.add(f"if ({writer.active_lanes} != {writer.all_lanes}) __trap();")
    count, result, loops = len(op.iterator_types), op.results[0], op.loops

    def by_loops(values: Registers, at: int) -> Registers:
        return placed(values.reshape(*values.shape[: len(loops[at])], -1), [*loops[at], count], count + 1)

    def words(at: int) -> Registers:
        halves, number = by_loops(writer[op.operands[at]], at), number_of(op.operands[at].type)
        return writer.computed(
            "ab"[at], _WORD, "pack({}, {})".format, (halves[..., ::2], number), (halves[..., 1::2], number)
        )

    total = writer.copy_of(result.name_hint, *writer.typed(op.outputs[0]), shape_of(result.type))
    # The reducing loops go outermost, so that neighbouring instructions do not wait for each other.
    order = [*sorted(range(count), key=loops[2].__contains__), count]
    sums, lhs, rhs = (each.transpose(order) for each in (by_loops(total, 2), words(0)[..., _LHS_ORDER], words(1)))
    columns = np.broadcast_arrays(sums[..., 0], *np.moveaxis(lhs, -1, 0), *np.moveaxis(rhs, -1, 0))
    for operands in zip(*(each.flat for each in columns), strict=True):
        writer.body.add(f"{_HELPERS[intrinsic.name]}(&{', '.join(operands)});", variable_of(total.flat[0]))
    return [total]
