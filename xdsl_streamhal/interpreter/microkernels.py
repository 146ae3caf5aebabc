"""The micro-kernels of IREE's CPU back end. Each takes its operands as memory, an offset and the outer strides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.elements import Element, element_named, element_of
from xdsl_streamhal.data.rounding import to_float
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects.iree_codegen import UKernelGenericOp
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine

_TYPE_BITS, _ACCUMULATES = 0xFF, 0x100
_TRANSPOSES_TILES, _TRANSPOSES_GRID = 0x100, 0x200
_PRODUCT_TYPES = {
    1: "f32 f32 f32",
    2: "i8 i8 i32",
    3: "f16 f16 f32",
    4: "f16 f16 f16",
    5: "bf16 bf16 f32",
    6: "bf16 bf16 bf16",
    7: "i16 i16 i32",
    9: "i16 i8 i32",
    10: "i8 i4 i32",
}


def _tiles(base: Window, element: Element, offset: int, strides: tuple[int, int], shape: tuple[int, ...]) -> Window:
    return Window(base.buffer, element, shape, (*strides, shape[3], 1), offset)


def _mmt4d(*arguments: Any) -> None:
    *_, rows, columns, depth, tile_rows, tile_columns, tile_depth, flags = arguments
    if flags & _TYPE_BITS not in _PRODUCT_TYPES:
        raise Fault(f"cannot run iree_uk_mmt4d on the types with the code {flags & _TYPE_BITS}")
    elements = filter(None, map(element_named, _PRODUCT_TYPES[flags & _TYPE_BITS].split()))
    shapes = (
        (rows, depth, tile_rows, tile_depth),
        (columns, depth, tile_columns, tile_depth),
        (rows, columns, tile_rows, tile_columns),
    )
    lhs, rhs, out = (
        _tiles(arguments[at], element, arguments[at + 1], (arguments[at + 2], shape[2] * shape[3]), shape)
        for at, element, shape in zip((0, 3, 6), elements, shapes, strict=True)
    )
    exact = np.int64 if out.element.kind == "integer" else np.float64
    total = np.einsum("mkac,nkbc->mnab", lhs.read().astype(exact), rhs.read().astype(exact), optimize=True)
    total = total + out.read().astype(exact) if flags & _ACCUMULATES else total
    out.write(out.element.wrap(total) if exact is np.int64 else to_float(total, out.element))


def _in_plain_order(tiles: Window, flags: int) -> Window:
    """Rows of tiles, rows in a tile, columns of tiles, columns in a tile."""
    outer, inner = (1, 0) if flags & _TRANSPOSES_GRID else (0, 1), (3, 2) if flags & _TRANSPOSES_TILES else (2, 3)
    return tiles.keeping((outer[0], inner[0], outer[1], inner[1]))


def _pack(*arguments: Any) -> None:
    source, offset, *strides = arguments[:4]
    target, (rows, columns), (padding, flags) = arguments[4], arguments[8:10], arguments[14:]
    element = target.element
    tiles = _in_plain_order(_tiles(target, element, arguments[5], arguments[6:8], arguments[10:14]), flags)
    filler = element.from_bits(np.int64(padding).astype(element.unsigned_dtype))
    padded = np.full((tiles.shape[0] * tiles.shape[1], tiles.shape[2] * tiles.shape[3]), filler)
    padded[:rows, :columns] = Window(source.buffer, element, (rows, columns), tuple(strides), offset).read()
    tiles.write(padded.reshape(tiles.shape))


def _unpack(*arguments: Any) -> None:
    source, (target, offset, *strides), (rows, columns, flags) = arguments[0], arguments[4:8], arguments[12:]
    tiles = _in_plain_order(_tiles(source, source.element, arguments[1], arguments[2:4], arguments[8:12]), flags)
    padded = tiles.read().reshape(tiles.shape[0] * tiles.shape[1], tiles.shape[2] * tiles.shape[3])
    Window(target.buffer, source.element, (rows, columns), tuple(strides), offset).write(padded[:rows, :columns])


_ROUTINES: dict[str, tuple[Callable[..., None], int]] = {
    "iree_uk_mmt4d": (_mmt4d, 16),
    "iree_uk_pack": (_pack, 16),
    "iree_uk_unpack": (_unpack, 15),
}
"""Each with the number of its arguments."""


def _call(name: str, arguments: PythonValues) -> PythonValues:
    routine, count = _ROUTINES.get(name, (None, 0))
    if routine is None or len(arguments) != count:
        raise Fault(f"cannot run the micro-kernel {name} with {len(arguments)} arguments")
    routine(*(each if isinstance(each, Window) else int(each) for each in arguments))
    return (np.int32(0),)


def _call_declared(declaration: Operation, arguments: PythonValues) -> PythonValues:
    return _call(symbol_name(declaration), arguments)


MICROKERNELS = dict.fromkeys(_ROUTINES, _call_declared)
"""As the externals of a kernel whose micro-kernel ops have become calls."""


def call_microkernel(machine: Machine, op: UKernelGenericOp) -> PythonValues:
    arguments, windows = list[Any](), list[Window]()
    for position, value in enumerate((*op.inputs, *op.outputs)):
        window = machine.value_of(value)
        if isinstance(value.type, TensorType):
            tensor, window = window, machine.new_window(element_of(value.type), window.shape)
            window.write(tensor)
            windows += [window] * (position >= len(op.inputs))
        if not isinstance(window, Window):
            arguments.append(window)
            continue
        chosen = op.strided_dims.data[position] if op.strided_dims else None
        dimensions = [each.value.data for each in chosen or () if isinstance(each, IntegerAttr)]
        strides = window.strides if chosen is None else [window.strides[each] for each in dimensions]
        arguments += [window, window.offset, *strides]
    status = _call(op.u_kernel_fn_name.data, (*arguments, *machine.values_of(op.other_operands)))
    return (*(each.read() for each in windows), *status)[: len(op.results)]
