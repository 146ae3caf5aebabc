"""Replaces the temporaries of a program that has not been through `stencil-bufferize` by fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import stencil
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.resources.aliases import Aliases
from xdsl_streamhal.analysis.resources.liveness import Liveness
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import (
    refuse,
    retype_arguments,
    set_operands,
)


def _ops_between(first: Operation, last: Operation) -> list[Operation]:
    ops, op = [], first.next_op
    while op is not None and op is not last:
        ops.append(op)
        op = op.next_op
    return ops


def _replace_by_field(temporary: SSAValue, field: SSAValue) -> None:
    for use in list(temporary.uses):
        if not isinstance(user := use.operation, csl_stencil.ApplyOp):
            refuse(user, f"only an apply can read {temporary.type} here")
        user.operands[use.index] = field
        retype_arguments(user)


@dataclass
class _FieldPattern(RewritePattern):
    aliases: Aliases

    def touches(self, ops: Sequence[Operation], field: SSAValue, only_writes: bool) -> Operation | None:
        for op in (nested for each in ops for nested in each.walk()):
            is_apply = isinstance(op, csl_stencil.ApplyOp)
            used = (
                op.dest
                if is_apply and only_writes
                else ()
                if only_writes and op.name == "stencil.load"
                else op.operands
            )
            if any(isinstance(each.type, stencil.FieldType) and self.aliases.may_alias(each, field) for each in used):
                return op
        return None


class StoreResultsInFields(_FieldPattern):
    """A result that is stored goes straight to its field. One that other applies read gets a field of its own."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: csl_stencil.ApplyOp, rewriter: PatternRewriter, /) -> None:
        if not op.res:
            return
        destinations: list[SSAValue] = []
        for result in op.res:
            store = result.get_user_of_unique_use()
            if isinstance(store, stencil.StoreOp) and store.parent is op.parent:
                field, between = store.field, _ops_between(op, store)
                if field.owner in between or self.touches(between, field, only_writes=False):
                    refuse(store, "its field is used between the apply and this store; run `stencil-bufferize` first")
                if not csl_stencil.is_on_one_element(store):
                    refuse(store, csl_stencil.ONE_COLUMN)
                rewriter.erase(store)
            else:
                type_ = stencil.FieldType(result.type.bounds, result.type.element_type)
                field = rewriter.insert(stencil.AllocOp(result_types=[type_])).field
                _replace_by_field(result, field)
            destinations.append(field)
        apply = csl_stencil.ApplyOp.create(
            operands=op.operands,
            properties=dict(op.properties),
            attributes=dict(op.attributes),
            regions=[op.detach_region(region) for region in op.regions],
        )
        set_operands(apply, op.args_rchunk, op.args_dexchng, destinations)
        rewriter.insert(apply)
        rewriter.erase(op)


class ReadFieldsDirectly(_FieldPattern):
    """A loaded temporary is its field, as long as nothing stores to that."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stencil.LoadOp, rewriter: PatternRewriter, /) -> None:
        assert op.parent is not None
        if last := Liveness(op.parent).last_user(op.res):
            meanwhile = [*_ops_between(op, last), *[last] * (not isinstance(last, csl_stencil.ApplyOp))]
            if writer := self.touches(meanwhile, op.field, only_writes=True):
                refuse(writer, "it may store to a field whose earlier contents are still needed")
        _replace_by_field(op.res, op.field)
        rewriter.erase(op)
