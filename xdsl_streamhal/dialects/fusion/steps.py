"""The steps through which a region reads an input. They are plain data; `syntax` spells them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, ShapedType, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation

from xdsl_streamhal import upstream
from xdsl_streamhal.diagnostics import IRError

Shape: TypeAlias = tuple[int, ...]

NEAREST, LINEAR = MODES = ("nearest", "linear")
CASTS = (
    *("extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi", "fptoui"),
    *("index_cast", "index_castui", "bitcast"),
)
"""The `arith` ops that can be a step."""

_MAX_RESIZE_PRODUCT = 2**60
"""Indices are multiplied by sizes, in 64 bits."""


class Form(NamedTuple):
    """A type, taken apart. A scalar has the shape `()`."""

    shape: Shape
    element: Attribute

    @staticmethod
    def of(type: Attribute) -> Form:
        if not isinstance(type, TensorType):
            return Form((), type)
        # Fusion asks this of few types, very often, and hashing a type takes longer than taking it apart.
        if (found := _FORMS.get(id(type))) is None:
            if len(_FORMS) > _REMEMBERED_FORMS:
                _FORMS.clear()
            found = _FORMS[id(type)] = type, Form(type.get_shape(), type.element_type)
        return found[1]

    @property
    def type(self) -> TensorType:
        return TensorType(self.element, self.shape)


_FORMS: dict[int, tuple[Attribute, Form]] = {}
_REMEMBERED_FORMS = 256


@dataclass(frozen=True)
class Crop:
    """A strided part. The `dropped` dimensions have size 1, and the result lacks them."""

    offsets: Shape
    sizes: Shape
    strides: Shape
    dropped: Shape = ()

    @property
    def kept(self) -> list[int]:
        return [dimension for dimension in range(len(self.sizes)) if dimension not in self.dropped]

    def after(self, form: Form) -> Form:
        return Form(tuple(self.sizes[dimension] for dimension in self.kept), form.element)

    def problem(self, form: Form) -> str | None:
        if not len(self.offsets) == len(self.sizes) == len(self.strides) == len(form.shape):
            return f"a crop of {form.type} needs {len(form.shape)} offsets, sizes and strides"
        for dimension, extent in enumerate(form.shape):
            offset, size, stride = self.offsets[dimension], self.sizes[dimension], self.strides[dimension]
            if size < 1 or stride < 1:
                return "the sizes and strides of a crop must be positive"
            if offset < 0 or offset + (size - 1) * stride >= extent:
                return f"a crop reaches out of dimension {dimension} of {form.type}"
        if not _is_increasing(self.dropped, len(form.shape)) or any(self.sizes[each] != 1 for each in self.dropped):
            return "a crop can drop only dimensions of size 1, in increasing order"
        return None


@dataclass(frozen=True)
class Cast:
    """The `arith` op of this name."""

    name: str
    element: Attribute

    def after(self, form: Form) -> Form:
        return Form(form.shape, self.element)

    def problem(self, form: Form) -> str | None:
        return None if _is_valid(self, form.element) else f"{self.name} cannot turn {form.element} into {self.element}"

    def applied_to(self, value: SSAValue) -> Operation:
        """The op, on a scalar or on a tensor."""
        type = self.after(Form.of(value.type)).type if isinstance(value.type, TensorType) else self.element
        return _cast_types()[f"arith.{self.name}"].build(operands=[value], result_types=[type])

    def example(self, element: Attribute) -> Operation:
        """The op on a scalar, outside of any program."""
        return _example(self, element)


@cache
def _cast_types() -> dict[str, type[IRDLOperation]]:
    upstream.mend("arith")
    return {each.name: each for each in arith.Arith.operations if issubclass(each, IRDLOperation)}


@cache
def _is_valid(cast: Cast, element: Attribute) -> bool:
    if isinstance(cast.element, ShapedType):
        return False
    try:
        upstream.verify(cast.example(element))
    except (IRError, AttributeError):
        return False
    return True


@cache
def _example(cast: Cast, element: Attribute) -> Operation:
    return cast.applied_to(Block(arg_types=[element]).args[0])


@dataclass(frozen=True)
class Resize:
    """A resampling of each dimension whose size changes. A dynamic size in `shape` stays as it is."""

    mode: str
    shape: Shape

    def after(self, form: Form) -> Form:
        pairs = zip(form.shape, self.shape, strict=True)
        return Form(tuple(old if new == DYNAMIC_INDEX else new for old, new in pairs), form.element)

    def changed(self, shape: Shape) -> Shape:
        """The dimensions of a source of this shape that are resampled, or may be."""
        pairs = enumerate(zip(shape, self.shape, strict=True))
        return tuple(dimension for dimension, (old, new) in pairs if new not in (old, DYNAMIC_INDEX))

    def problem(self, form: Form) -> str | None:
        if len(self.shape) != len(form.shape):
            return f"a resize cannot change the rank, here from {len(form.shape)} to {len(self.shape)}"
        if self.mode == LINEAR and not isinstance(form.element, AnyFloat):
            return f"a linear resize needs floating-point elements, not {form.element}: convert them first"
        for dimension in self.changed(form.shape):
            if form.shape[dimension] == 0:
                return f"a resize cannot fill dimension {dimension}, which is empty in its source"
            if form.shape[dimension] * self.shape[dimension] > _MAX_RESIZE_PRODUCT:
                return f"the sizes of dimension {dimension} are too large for a resize"
        return None


@dataclass(frozen=True)
class Transpose:
    """Dimension `d` of the result is dimension `permutation[d]` of the source."""

    permutation: Shape

    def after(self, form: Form) -> Form:
        return Form(tuple(form.shape[dimension] for dimension in self.permutation), form.element)

    def problem(self, form: Form) -> str | None:
        if sorted(self.permutation) != list(range(len(form.shape))):
            return f"{list(self.permutation)} is no permutation of the dimensions of {form.type}"
        return None


Step: TypeAlias = Crop | Cast | Resize | Transpose


def with_sources(steps: Sequence[Step], form: Form) -> Iterator[tuple[Step, Form]]:
    """Each step, and what it reads."""
    for step in steps:
        yield step, form
        form = step.after(form)


@dataclass(frozen=True)
class Read:
    """How an input becomes a value for each point of a region: its prologue, then the dimensions that it lacks."""

    steps: tuple[Step, ...] = ()
    broadcast: Shape = ()

    @staticmethod
    def along(steps: Sequence[Step], loops: Sequence[int], rank: int) -> Read:
        """The read whose prologue is `steps`, after which dimension `d` runs along dimension `loops[d]` of a region."""
        order = tuple(sorted(range(len(loops)), key=loops.__getitem__))
        turn = () if order == tuple(range(len(loops))) else (Transpose(order),)
        return Read((*steps, *turn), tuple(loop for loop in range(rank) if loop not in loops))

    def loops(self, rank: int) -> list[int]:
        """The dimensions of the region along which those of the prologue's result run."""
        return [loop for loop in range(rank) if loop not in self.broadcast]

    def after(self, form: Form) -> Form:
        """What the prologue gives."""
        for step in self.steps:
            form = step.after(form)
        return form

    def problem(self, form: Form, shape: Shape | None) -> str | None:
        """Why this cannot read a value of that form for a region of that shape."""
        for step, source in with_sources(self.steps, form):
            if problem := step.problem(source):
                return problem
            if isinstance(step, Resize) and min(step.shape, default=1) < 1:
                return "the sizes of a resize must be positive"
        if shape is None:
            return None
        if not _is_increasing(self.broadcast, len(shape)):
            return f"the broadcast {list(self.broadcast)} does not list dimensions of the result in increasing order"
        given, wanted = self.after(form).shape, tuple(shape[loop] for loop in self.loops(len(shape)))
        return None if given == wanted else f"it has the shape {list(given)}, but the region needs {list(wanted)}"


AS_IT_IS = Read()


def _is_increasing(dimensions: Shape, rank: int) -> bool:
    return list(dimensions) == [each for each in range(rank) if each in dimensions]
