"""The matrix instructions of GPUs: their shapes, their types, and which lane and register hold each element."""

from __future__ import annotations

import difflib
import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl_streamhal.dialects.vector_ext import Layout, Split, Spread


@dataclass(frozen=True)
class Fragment:
    """How the lanes of a subgroup hold one operand."""

    layout: Layout
    sharers: int = 1
    """So many neighbouring lanes divide among themselves what the layout gives to each of them."""

    @property
    def registers(self) -> int:
        return math.prod(self.layout.thread_shape) // self.sharers

    def held_by(self, lane: int) -> list[tuple[int, ...]]:
        """The element in each of the lane's registers."""
        indices = ([split.first_index(0, lane) + offset for offset in split.offsets] for split in self.layout)
        first = lane % self.sharers * self.registers
        return list(itertools.product(*indices))[first : first + self.registers]


@dataclass(frozen=True)
class Intrinsic:
    """Adds the product of an M x K and a K x N matrix to an M x N one. A blocked one does that to B of each."""

    name: str
    lanes: int
    sizes: tuple[tuple[str, int], ...]
    element_types: tuple[str, str, str]
    fragments: tuple[Fragment, ...]
    """Of the three operands. There are none if the vendor does not say who holds what."""
    has_column_major_form: bool = False

    @property
    def is_virtual(self) -> bool:
        return self.name.startswith("V")

    def roles(self, operand: int) -> str:
        """A letter for each dimension of the operand's tile."""
        return "B" * ("B" in dict(self.sizes)) + ("MK", "KN", "MN")[operand]

    def shape(self, operand: int) -> tuple[int, ...]:
        return tuple(dict(self.sizes)[role] for role in self.roles(operand))

    def lane_shape(self, operand: int) -> tuple[int, ...]:
        """The shape in which IREE writes one lane's registers."""
        fragment = self.fragments[operand]
        if not self.name.startswith("NV_"):
            return (fragment.registers,)
        return math.prod(each.outer for each in fragment.layout), math.prod(fragment.layout.element_tile)


class _Deal(NamedTuple):
    """A dimension is dealt out, in `rounds`, to so many lanes that lie `stride` apart."""

    lanes: int = 1
    stride: int = 0
    rounds: int = 1


class _Family(NamedTuple):
    lanes: int
    lhs: tuple[_Deal, ...]
    rhs: tuple[_Deal, ...]
    acc: tuple[_Deal, ...]
    lhs_sharers: int = 1


def _symmetric(lanes: int, side: _Deal, depth: _Deal, result_rows: _Deal) -> _Family:
    """The right operand is held as the transpose of the left."""
    return _Family(lanes, (side, depth), (depth, side), (result_rows, side))


def _blocked(blocks: _Deal, side: _Deal, depth: _Deal, result_blocks: _Deal, result_rows: _Deal) -> _Family:
    return _Family(64, (blocks, side, depth), (blocks, depth, side), (result_blocks, result_rows, side))


_WHOLE, _SIDE_4, _SIDE_16, _SIDE_32 = _Deal(), _Deal(4, 1), _Deal(16, 1), _Deal(32, 1)
_QUARTERS, _HALVES, _WARP_HALVES = _Deal(4, 16), _Deal(2, 32), _Deal(2, 16)
_FP8 = "F8E5M2 F8E4M3FN F8E5M2_F8E4M3FN F8E4M3FN_F8E5M2"
_FNUZ = "F8E5M2FNUZ F8E4M3FNUZ F8E5M2FNUZ_F8E4M3FNUZ F8E4M3FNUZ_F8E5M2FNUZ"

# A name is FAMILY_ACCUMULATOR_MxNxK, then the type of both inputs or of each.
_TABLE: dict[_Family, dict[str, str]] = {
    _symmetric(64, _SIDE_16, _QUARTERS, _QUARTERS): {
        "MFMA_F32_16x16x4": "F32",
        "MFMA_F32_16x16x8": "BF16",
        "MFMA_F32_16x16x16": "F16 BF16",
        "MFMA_F32_16x16x32": f"F16 BF16 {_FP8} {_FNUZ}",
        "MFMA_F32_16x16x128": _FP8,
        "MFMA_I32_16x16x16": "I8",
        "MFMA_I32_16x16x32": "I8",
        "MFMA_I32_16x16x64": "I8",
        "VMFMA_F32_16x16x32": "F16",
    },
    _symmetric(64, _SIDE_32, _HALVES, _Deal(2, 32, 4)): {
        "MFMA_F32_32x32x4": "BF16",
        "MFMA_F32_32x32x8": "F16 BF16",
        "MFMA_F32_32x32x16": f"F16 BF16 {_FP8} {_FNUZ}",
        "MFMA_F32_32x32x64": _FP8,
        "MFMA_I32_32x32x8": "I8",
        "MFMA_I32_32x32x16": "I8",
        "MFMA_I32_32x32x32": "I8",
        "VMFMA_F32_32x32x16": "F16",
    },
    _symmetric(64, _SIDE_16, _QUARTERS, _Deal(4, 16, 4)): {"MFMA_F64_16x16x4": "F64"},
    _symmetric(64, _SIDE_16, _Deal(4, 16, 2), _QUARTERS): {"VMFMA_F32_16x16x32": "F8E4M3FNUZ"},
    _symmetric(64, _SIDE_32, _Deal(2, 32, 2), _Deal(2, 32, 4)): {"VMFMA_F32_32x32x16": "F8E4M3FNUZ"},
    _blocked(_Deal(16, 4), _SIDE_4, _WHOLE, _Deal(16, 4), _WHOLE): {
        "MFMA_F32_4x4x1x16B": "F32",
        "MFMA_F32_4x4x4x16B": "F16 BF16",
        "MFMA_I32_4x4x4x16B": "I8",
    },
    _blocked(_QUARTERS, _SIDE_16, _WHOLE, _WHOLE, _QUARTERS): {
        "MFMA_F32_16x16x1x4B": "F32",
        "MFMA_F32_16x16x4x4B": "F16 BF16",
        "MFMA_I32_16x16x4x4B": "I8",
    },
    _blocked(_HALVES, _SIDE_32, _WHOLE, _WHOLE, _Deal(2, 32, 4)): {
        "MFMA_F32_32x32x1x2B": "F32",
        "MFMA_F32_32x32x4x2B": "F16 BF16",
        "MFMA_I32_32x32x4x2B": "I8",
    },
    _blocked(_Deal(4, 4), _SIDE_4, _QUARTERS, _Deal(4, 4), _QUARTERS): {"MFMA_F64_4x4x4x4B": "F64"},
    _Family(64, (_Deal(8, 2), _QUARTERS), (_QUARTERS, _SIDE_16), (_QUARTERS, _SIDE_16), lhs_sharers=2): {
        "VDMFMA_F32_8x16x64x1": "F16 BF16",
        "VDMFMA_F32_8x16x64x2": "F16 BF16",
        "VDMFMA_F32_8x16x128x1": _FP8,
        "VDMFMA_F32_8x16x128x2": _FNUZ,
        "VDMFMA_I32_8x16x128x1": "I8",
        "VDMFMA_I32_8x16x128x2": "I8",
    },
    _symmetric(32, _SIDE_16, _WHOLE, _Deal(2, 16, 8)): {
        "WMMAR3_F32_16x16x16": "F16 BF16",
        "WMMAR3_F16_16x16x16": "F16",
        "WMMAR3_BF16_16x16x16": "BF16",
        "WMMAR3_I32_16x16x16": "I8",
    },
    _symmetric(32, _SIDE_16, _WARP_HALVES, _WARP_HALVES): {
        "WMMAR4_F32_16x16x16": f"F16 BF16 {_FP8}",
        "WMMAR4_F16_16x16x16": "F16",
        "WMMAR4_BF16_16x16x16": "BF16",
        "WMMAR4_I32_16x16x16": "I8",
        "WMMA_F32_16x16x4": "F32",
        "WMMA_F32_16x16x32": "F16 BF16",
        "WMMA_F32_16x16x64": _FP8,
        "WMMA_F32_16x16x128": _FP8,
        "WMMA_F16_16x16x32": "F16",
        "WMMA_F16_16x16x64": _FP8,
        "WMMA_F16_16x16x128": _FP8,
        "WMMA_BF16_16x16x32": "BF16",
        "WMMA_I32_16x16x64": "I8",
    },
    _Family(32, (_Deal(8, 4, 2), _Deal(4, 1, 2)), (_Deal(4, 1, 2), _Deal(8, 4)), (_Deal(8, 4, 2), _Deal(4, 1))): {
        "NV_MMA_SYNC_F32_16x8x16": "F16 BF16",
        "NV_MMA_SYNC_F16_16x8x16": "F16",
        "NV_MMA_SYNC_F32_16x8x32": "F8E4M3FN F8E5M2",
    },
    _Family(32, (), (), ()): {"NV_WMMA_F32_16x16x16": "F16", "NV_WMMA_F16_16x16x16": "F16"},
}


def _split(size: int, deal: _Deal) -> Split:
    return Split(outer=deal.rounds, threads=Spread(deal.lanes, deal.stride), element=size // deal.lanes // deal.rounds)


def _row(family: _Family, stem: str, inputs: str) -> Intrinsic:
    *_, accumulator, shape = stem.split("_")
    sizes = dict(zip("MNK" + "B" * shape.endswith("B"), map(int, re.findall(r"\d+", shape)), strict=False))
    lhs, rhs, acc = (
        re.sub("^[A-Z]+", lambda letters: letters[0].lower(), each)
        for each in (inputs.split("_")[0], inputs.split("_")[-1], accumulator)
    )
    row = Intrinsic(f"{stem}_{inputs}", family.lanes, tuple(sizes.items()), (lhs, rhs, acc), ())
    if not family.acc:
        return row
    layouts = [Layout(tuple(map(_split, row.shape(at), deals))) for at, deals in enumerate(family[1:4])]
    fragments = tuple(map(Fragment, layouts, (family.lhs_sharers, 1, 1)))
    return replace(row, fragments=fragments, has_column_major_form=family.lhs == family.rhs[::-1] and "B" not in sizes)


_ROWS = [_row(family, stem, each) for family, stems in _TABLE.items() for stem in stems for each in stems[stem].split()]
INTRINSICS = {row.name: row for row in _ROWS}


def intrinsic_named(name: str, is_column_major: bool = False) -> Intrinsic:
    """Raises ValueError. The column-major form swaps its inputs, so the lanes hold the transpose of the result."""
    if (row := INTRINSICS.get(name)) is None:
        close = difflib.get_close_matches(name, INTRINSICS, n=1)
        raise ValueError(f"unknown intrinsic '{name}'" + "".join(f"; did you mean '{each}'?" for each in close))
    if not is_column_major:
        return row
    if not row.has_column_major_form:
        raise ValueError(f"the intrinsic {name} has no column-major form")
    lhs, rhs, acc = row.fragments
    return replace(row, fragments=(lhs, rhs, Fragment(acc.layout.select((1, 0)))))
