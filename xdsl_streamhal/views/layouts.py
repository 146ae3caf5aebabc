"""A picture of a layout: which subgroup, lane and register holds each element."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.utils.exceptions import ParseError, VerifyException

from xdsl_streamhal.analysis.gpu.workgroups import anchored_functions
from xdsl_streamhal.analysis.layouts import infer_layouts
from xdsl_streamhal.analysis.layouts.tile_orders import state_tile_orders
from xdsl_streamhal.diagnostics import CallError, IRError, error_at, lines_of
from xdsl_streamhal.dialects.iree_codegen import InnerTiledOp
from xdsl_streamhal.dialects.iree_gpu import Fragment, Intrinsic, IntrinsicAttr, intrinsic_named
from xdsl_streamhal.dialects.vector_ext import Layout, NestedLayoutAttr, ToLayoutOp
from xdsl_streamhal.pipelines import ModuleSource, new_context, parse
from xdsl_streamhal.upstream import IreeParser
from xdsl_streamhal.views.markup import Svg, escape

MAX_CELLS = 4096
_COLUMNS = 32
_CELL_WIDTH, _CELL_HEIGHT, _LINE, _MARGIN = 32, 26, 16, 12
_MIN_WIDTH = 640
_DRAWABLE = re.compile(r"#(iree_)?vector_ext\.nested_layout|#iree_gpu\.(virtual_)?mma_layout<|[A-Z]\w+_\d+x\d+x\w+$")
_HUE_STEP = 137.5
"""The golden angle keeps the colours of nearby lanes apart."""


class Holder(NamedTuple):
    """Of the threads that hold an element, the first; and the element's place in its flattened vector."""

    subgroup: int
    lane: int
    register: int


def holder_of(layout: Layout, element: Sequence[int]) -> Holder:
    subgroup = lane = 0
    digits = []
    for split, index in zip(layout, element, strict=True):
        index, in_tile = divmod(index, split.element)
        index, thread = divmod(index, split.threads.tile)
        index, outer = divmod(index, split.outer)
        index, batch = divmod(index, split.batch)
        subgroup, lane = subgroup + index * split.subgroups.stride, lane + thread * split.threads.stride
        digits.append((batch, outer, in_tile))
    register = 0
    for digit, size in zip(itertools.chain(*zip(*digits, strict=True)), layout.thread_shape, strict=True):
        register = register * size + digit
    return Holder(subgroup, lane, register)


def _holders(drawn: Layout | Fragment) -> Callable[[Sequence[int]], Holder]:
    if isinstance(drawn, Layout):
        return partial(holder_of, drawn)
    lanes = reversed(range(drawn.layout.span()[1]))
    found = {each: Holder(0, lane, at) for lane in lanes for at, each in enumerate(drawn.held_by(lane))}
    return lambda element: found[tuple(element)]


def _text(x: float, y: float, text: object, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" class="{style}" text-anchor="{anchor}">{escape(text)}</text>'


def _legend(layout: Layout, holder_count: int, shown: int) -> Iterator[str]:
    subgroups, count = layout.span()[0], math.prod(layout.shape)
    fields = [f"{name} = {values}" for name, values in layout.tiles().items()]
    yield from (", ".join(fields[:4]), ", ".join(fields[4:]))
    cell = f"A cell shows {'subgroup:' * (subgroups > 1)}lane and, below, the register."
    holders = f"{holder_count} thread{'s hold' if holder_count > 1 else ' holds'} {count // holder_count} elements each"
    yield f"{cell} {holders}; any others hold copies."
    if shown < count:
        yield f"Only the first {shown} of {count} elements are drawn."


def _band(
    layout: Layout,
    holder: Callable[[Sequence[int]], Holder],
    rows: Sequence[tuple[int, ...]],
    columns: range,
    left: float,
    top: float,
) -> Iterator[str]:
    """Some columns of all rows, under their indices. A heavy line parts two subgroups."""
    has_subgroups = layout.span()[0] > 1
    holders = [[holder((*row, column)[: layout.rank]) for column in columns] for row in rows]
    for place, column in enumerate(columns):
        yield _text(left + (place + 0.5) * _CELL_WIDTH, top + _LINE - 4, column, "faint small", "middle")
    borders = []
    for down, row in enumerate(rows):
        y = top + _LINE + down * _CELL_HEIGHT
        yield _text(left - 4, y + _CELL_HEIGHT / 2 + 3, ",".join(map(str, row)), "faint small", "end")
        for across, (subgroup, lane, register) in enumerate(holders[down]):
            x, element = left + across * _CELL_WIDTH, list((*row, columns[across])[: layout.rank])
            yield (
                f"<g><title>element {element}: subgroup {subgroup}, lane {lane}, register {register}</title>"
                f'<rect class="cell" x="{x:g}" y="{y:g}" width="{_CELL_WIDTH}" height="{_CELL_HEIGHT}" '
                f'fill="hsl({lane * _HUE_STEP % 360:.0f},75%,52%)"/>'
                + _text(
                    x + _CELL_WIDTH / 2, y + 12, f"{subgroup}:{lane}" if has_subgroups else lane, "holder", "middle"
                )
                + _text(x + _CELL_WIDTH / 2, y + 22, f"r{register}", "small", "middle")
                + "</g>"
            )
            if across and holders[down][across - 1].subgroup != subgroup:
                borders.append(f"M{x:g} {y:g}v{_CELL_HEIGHT}")
            if down and holders[down - 1][across].subgroup != subgroup:
                borders.append(f"M{x:g} {y:g}h{_CELL_WIDTH}")
    yield f'<path class="border" d="{"".join(borders)}"/>'


def layouts_view(layouts: Mapping[str, Layout | Fragment]) -> Svg:
    """The layouts one below the other, each under its caption. Wide vectors are cut into bands of columns."""
    parts: list[str] = []
    width, top = _MIN_WIDTH, _MARGIN
    for caption, drawn in layouts.items():
        layout, sharers = (drawn, 1) if isinstance(drawn, Layout) else (drawn.layout, drawn.sharers)
        if clash := layout.clash():
            raise IRError(f"cannot draw the layout {layout}: {clash}")
        *leading, last = layout.shape or (1,)
        column_count = min(last, MAX_CELLS)
        every_row = itertools.product(*(range(min(size, MAX_CELLS)) for size in leading))
        rows = list(itertools.islice(every_row, MAX_CELLS // column_count))
        for number, line in enumerate([caption, *_legend(layout, layout.holders * sharers, len(rows) * column_count)]):
            top += _LINE
            parts.append(_text(_MARGIN, top - 4, line, "faint" if number else "caption"))
            width = max(width, 2 * _MARGIN + len(line) * 6)
        left = _MARGIN + 6 * len(",".join(map(str, rows[-1]))) + 4
        for start in range(0, column_count, _COLUMNS):
            columns = range(start, min(start + _COLUMNS, column_count))
            parts += _band(layout, _holders(drawn), rows, columns, left, top)
            width, top = max(width, left + len(columns) * _CELL_WIDTH + _MARGIN), top + _LINE + len(rows) * _CELL_HEIGHT
        top += _MARGIN
    return Svg("".join(parts), width, top, "; ".join(layouts))


def layout_view(layout: Layout | NestedLayoutAttr) -> Svg:
    plain = layout if isinstance(layout, Layout) else layout.layout
    return layouts_view({f"The layout of a {'x'.join(map(str, plain.shape)) or '0-d'} vector": plain})


def _fragments(intrinsic: Intrinsic) -> dict[str, Layout | Fragment]:
    if not intrinsic.fragments:
        raise CallError(f"nothing to draw: {intrinsic.name} does not say which lane holds which element")
    roles = (" x ".join(intrinsic.roles(at)) for at in range(3))
    operands = zip(("left operand", "right operand", "accumulator"), roles, intrinsic.element_types, strict=True)
    captions = (f"The {name} of {intrinsic.name}: {shape} of {element}" for name, shape, element in operands)
    return dict(zip(captions, intrinsic.fragments, strict=True))


def is_drawable_text(text: str) -> bool:
    """Whether it spells a layout or an intrinsic, and so names no file."""
    return bool(_DRAWABLE.match(text)) and not os.path.exists(text)


def _text_view(text: str) -> Svg:
    try:
        if not text.startswith("#"):
            return layouts_view(_fragments(intrinsic_named(text)))
        attribute = IreeParser(new_context(), text, "<layout>").parse_attribute()
        if isinstance(attribute, IntrinsicAttr):
            return layouts_view(_fragments(attribute.intrinsic))
    except (ParseError, VerifyException, ValueError) as error:
        raise IRError(f"bad layout: {getattr(error, 'msg', error)}") from None
    assert isinstance(attribute, NestedLayoutAttr)
    return layout_view(attribute)


def show_layouts(source: ModuleSource, line: int | None = None) -> Svg:
    """The layouts of a kernel's anchors, or those that the analysis finds for the results of the ops on a line.

    `source` may also be the text of one `nested_layout` attribute, or an intrinsic by its name or its attribute.
    """
    if isinstance(source, str) and is_drawable_text(source):
        return _text_view(source)
    module, captions = parse(source), {}
    lines = lines_of(module.walk())
    for function in anchored_functions(module):
        state_tile_orders(function)
        found = infer_layouts(function).defined
        for op in function.walk():
            if isinstance(op, ToLayoutOp) if line is None else lines[op] == line:
                for result in (each for each in op.results if each in found):
                    if clash := found[result].clash():
                        raise IRError(error_at(op, f"cannot draw the layout {found[result]}: {clash}"))
                    number = f"result {result.index} of " * (len(op.results) > 1)
                    captions.setdefault(found[result], f"{number}{op.name} on line {lines[op]}: {result.type}")
    drawn: dict[str, Layout | Fragment] = {caption: layout for layout, caption in captions.items()}
    for op in module.walk():
        if isinstance(op, InnerTiledOp) and line in (None, lines[op]) and op.intrinsic and op.intrinsic.fragments:
            drawn |= _fragments(op.intrinsic)
    if not drawn:
        problem = "there is no to_layout op" if line is None else f"no op on line {line} gives a vector with a layout"
        raise CallError(error_at(module, f"nothing to draw: {problem}"))
    return layouts_view(drawn)
