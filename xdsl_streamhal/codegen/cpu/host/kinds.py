"""The types that native host code has, and how many slots a value of each takes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from xdsl.ir import Attribute

from xdsl_streamhal.codegen.abi import SlotKind, SlotType
from xdsl_streamhal.codegen.cpu.frontend.scalars import scalar_type

_KINDS = {
    **dict.fromkeys(("util.buffer", "hal.buffer", "stream.resource", "stream.binding", "stream.file"), SlotKind.BUFFER),
    "iree_tensor_ext.dispatch.tensor": SlotKind.BUFFER,
    "hal.buffer_view": SlotKind.VIEW,
    "hal.fence": SlotKind.FENCE,
    "stream.timepoint": SlotKind.TIMEPOINT,
    "hal.device": SlotKind.DEVICE,
}


@lru_cache(maxsize=256)
def find_kind(type: Attribute) -> SlotKind | None:
    return SlotKind.SCALAR if scalar_type(type) else _KINDS.get(type.name)


def kind_of(type: Attribute) -> SlotKind:
    kind = find_kind(type)
    assert kind is not None, f"{type} passed the check of coverage"
    return kind


@lru_cache(maxsize=256)
def slot_type(type: Attribute) -> SlotType:
    kind = kind_of(type)
    return SlotType(kind, str(type) if kind is SlotKind.SCALAR else "")


def slot_types(types: Iterable[Attribute]) -> tuple[SlotType, ...]:
    return tuple(map(slot_type, types))
