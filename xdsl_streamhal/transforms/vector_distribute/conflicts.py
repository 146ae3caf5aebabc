"""Gives every use of a vector the layout that it needs."""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.layouts import InferredLayouts
from xdsl_streamhal.dialects.vector_ext import Layout, ToLayoutOp


def resolve_conflicts(found: InferredLayouts) -> dict[SSAValue, Layout]:
    """Clones cheap producers and converts other values. Afterwards each vector has one layout, which this gives."""
    layouts = dict(found.defined)
    versions: dict[tuple[SSAValue, Layout | None], SSAValue] = {}
    pending = [(user, index, user.operands[index], layout) for (user, index), layout in reversed(found.needed.items())]

    def cloned(value: SSAValue, layout: Layout | None) -> Operation:
        assert isinstance(value.owner, Operation)
        clone, members = value.owner.clone(), found.cheap[value].members
        splits = {
            label: split for label, split in zip(members[0].labels, layout or (), strict=False) if label is not None
        }
        for member in members:
            if member.use:
                pending.append((clone, member.use[1], member.value, None if layout is None else member.layout(splits)))
        versions.update({(old, layout): new for old, new in zip(value.owner.results, clone.results, strict=True)})
        return clone

    def converted(value: SSAValue, layout: Layout | None, user: Operation) -> Operation:
        assert layout is not None
        conversion = ToLayoutOp(value, layout)
        conversion.location, versions[value, layout] = user.location, conversion.output
        return conversion

    while pending:
        user, index, value, layout = pending.pop()
        if layouts.get(value) != layout and (value, layout) not in versions:
            new = cloned(value, layout) if value in found.cheap else converted(value, layout, user)
            if layout is not None:
                layouts.update(dict.fromkeys(new.results, layout))
            # Beside the definition it serves all users, and stays out of the loops that they are in.
            owner = value.owner
            Rewriter.insert_op(
                new, InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)
            )
        if (version := versions.get((value, layout), value)) is not user.operands[index]:
            user.operands[index] = version
    return layouts
