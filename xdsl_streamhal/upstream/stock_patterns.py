"""Keeps xDSL's rewrite patterns from misreading the flags and types that the mends add to its ops.

A pattern is guarded when its class is defined, so no pass has to be imported for it.
"""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import IntegerAttr, ShapedType
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_streamhal.upstream.constants import constant_integer
from xdsl_streamhal.upstream.patching import GENERIC_WHEN, classmethod_of


def _is_unsigned(op: Operation | None) -> bool:
    return op is not None and "unsignedCmp" in op.properties


def _is_natural(value: SSAValue) -> bool:
    return (constant := constant_integer(value)) is not None and 0 <= constant < 2**63


def _differs_from_signed(op: Operation | None) -> bool:
    if op is None or not _is_unsigned(op):
        return False
    # The operands are the bounds and steps, then an initial value for each result.
    return not all(map(_is_natural, op.operands[: len(op.operands) - len(op.results)]))


def _nests_unsigned_loop(op: Operation) -> bool:
    return op.name == "scf.for" and (_is_unsigned(op) or _is_unsigned(op.regions[0].block.first_op))


def _rounds_specially(op: object) -> bool:
    mode = op.properties.get("roundingmode") if isinstance(op, Operation) else None
    return isinstance(mode, IntegerAttr) and mode.value.data != 0


def _meets_special_rounding(op: Operation) -> bool:
    neighbours = [*(each.owner for each in op.operands), *(use.operation for each in op.results for use in each.uses)]
    return any(map(_rounds_specially, (op, *neighbours)))


def _is_unusual_matmul(op: Operation) -> bool:
    """It has maps of its own or mixed types. The mend of `linalg` knows which ops xDSL would misread."""
    return op.name == "linalg.matmul" and type(op) in GENERIC_WHEN and bool(GENERIC_WHEN[type(op)](op))


_SKIPPED: dict[str, Callable[[Operation], bool]] = {
    "ApplyCmpiPredicateToEqualOperands": lambda op: any(isinstance(each, ShapedType) for each in op.result_types),
    "FoldConstConstOp": _rounds_specially,
    "FoldConstsByReassociation": _meets_special_rounding,
    "SimplifyTrivialLoops": _differs_from_signed,
    "SingleBlockExecuteInliner": lambda op: "no_inline" in op.properties,
    "convert_arith_to_riscv": _rounds_specially,
    "convert_arith_to_riscv_snitch": _rounds_specially,
    "convert_arith_to_x86": _rounds_specially,
    "convert_scf_to_openmp": _differs_from_signed,
    "convert_scf_to_riscv_scf": lambda op: _differs_from_signed(op.parent_op() if op.name == "scf.yield" else op),
    "convert_scf_to_x86_scf": lambda op: _differs_from_signed(op.parent_op() if op.name == "scf.yield" else op),
    "lift_arith_to_linalg": _rounds_specially,
    "loop_hoist_memref": _differs_from_signed,
    "scf_for_loop_flatten": _nests_unsigned_loop,
    "scf_for_loop_range_folding": _is_unsigned,
    "scf_for_loop_unroll": _differs_from_signed,
    "scf_parallel_loop_tiling": _differs_from_signed,
    "test_vectorize_matmul": _is_unusual_matmul,
    "varith_transformations": _meets_special_rounding,
}
"""The ops that a pattern, or each pattern of a module, has to leave alone."""


def _guard(pattern: type[RewritePattern]) -> None:
    rewrite = vars(pattern).get("match_and_rewrite")
    if rewrite is None or not pattern.__module__.startswith("xdsl."):
        return
    module = pattern.__module__.rpartition(".")[2]

    def rewrite_unless_skipped(self: RewritePattern, op: Operation, rewriter: PatternRewriter) -> None:
        if is_skipped and not is_skipped(op):
            rewrite(self, op, rewriter)

    def lower_loop(self: RewritePattern, op: Operation, rewriter: PatternRewriter) -> None:
        # The body's block becomes the one that tests the bound.
        header = op.regions[0].block if op.name == "scf.for" and _is_unsigned(op) else None
        rewrite(self, op, rewriter)
        if header is not None:
            signed: Any = header.first_op
            rewriter.replace(signed, type(signed)(signed.lhs, signed.rhs, "ult"))

    if is_skipped := _SKIPPED.get(pattern.__name__) or _SKIPPED.get(module):
        pattern.match_and_rewrite = rewrite_unless_skipped
    elif (module, pattern.__name__) == ("convert_scf_to_cf", "ForLowering"):
        pattern.match_and_rewrite = lower_loop


@classmethod_of(RewritePattern)
def __init_subclass__(cls: type[RewritePattern], **keywords: Any) -> None:
    super(RewritePattern, cls).__init_subclass__(**keywords)
    _guard(cls)


def _guard_subclasses(base: type[RewritePattern]) -> None:
    for pattern in base.__subclasses__():
        _guard(pattern)
        _guard_subclasses(pattern)


_guard_subclasses(RewritePattern)
