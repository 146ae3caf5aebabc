"""`iree_linalg_ext.fft`: one stage of butterflies, computed in `f64` as in the interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import converted, resized
from xdsl_streamhal.codegen.cpu.kernel.expressions import INDEX, Expr, apply, compare, constant, index, select, within
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.dialects import iree_linalg_ext as linalg_ext

_MAX_STAGE = 62


@RULES.add
def _fft(reader: Reader, op: linalg_ext.FftOp) -> list[Tensor]:
    builder, stage = reader.builder, resized(reader.get(op.stage, Expr), INDEX)
    parts = [builder.cheap(reader.get(each, Tensor)) for each in (op.real, op.imag)]
    builder.require(within(stage - 1, index(_MAX_STAGE)))
    half = apply("shli", index(1), stage - 1) if stage.known is None else index(1 << stage.known - 1)
    builder.require_equal(parts[0].shape, parts[1].shape)
    builder.require(compare("eq", parts[0].shape[-1] % (2 * half), 0))
    twiddles = [builder.cheap(reader.get(each, Tensor)) for each in (op.real_coeff, op.imag_coeff) if each]
    for each in twiddles:
        builder.require(compare("eq", len(each.shape), 1))
        builder.require_equal(each.shape, [half])
    twiddles = twiddles or [_twiddles(reader, name, half) for name in ("cos", "sin")]

    def element(place: int, at: Sequence[Expr]) -> Expr:
        step, first = at[-1] % half, at[-1] - at[-1] % (2 * half)
        even, (a, b) = (
            [converted(each.at([*at[:-1], first + step + offset]), "f64") for each in parts] for offset in (0, half)
        )
        c, d = (converted(each.at([step]), "f64") for each in twiddles)
        name, left, right = [("subf", (a, c), (b, d)), ("addf", (a, d), (b, c))][place]
        odd = apply(name, apply("mulf", *left), apply("mulf", *right))
        signed = select(compare("slt", at[-1] - first, half), odd, apply("negf", odd))
        return converted(apply("addf", even[place], signed), parts[place].type)

    return [
        Tensor(each.shape, each.type, lambda at, place=place: element(place, at)) for place, each in enumerate(parts)
    ]


def _twiddles(reader: Reader, function: str, half: Expr) -> Tensor:
    angle = apply("divf", constant(-math.pi, "f64"), apply("sitofp", half, type="f64"))
    table = Tensor([half], "f64", lambda at: apply(function, apply("mulf", apply("sitofp", at[0], type="f64"), angle)))
    reader.builder.materialize(table)
    return table
