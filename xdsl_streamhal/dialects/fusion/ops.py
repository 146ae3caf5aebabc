"""`fusion.resize` and the three region ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ArrayAttr,
    DenseArrayBase,
    NoneAttr,
    ShapedType,
    StringAttr,
    TensorType,
    UnrankedTensorType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    lazy_traits_def,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, NoMemoryEffect, Pure

from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.dialects.fusion.steps import MODES, Form, Read, Resize, Shape, Step
from xdsl_streamhal.dialects.fusion.syntax import ReadAttr, parse_inputs, parse_mode, print_inputs


class Input(NamedTuple):
    value: SSAValue
    read: Read


class BatchMember(NamedTuple):
    """One run of a body: the shape that it covers, and an input for each of the body's arguments."""

    shape: Shape
    inputs: tuple[Input, ...]


def is_static_tensor(type: Attribute) -> bool:
    """Whether a region can read or give a tensor of this type."""
    if not isinstance(type, TensorType) or not isinstance(type.encoding, NoneAttr):
        return False
    shape, element = Form.of(type)
    return is_scalar(element) and min(shape, default=1) > 0


def is_scalar(type: Attribute) -> bool:
    return not isinstance(type, ShapedType | UnrankedTensorType)


def is_scalar_op(op: Operation) -> bool:
    """Whether the op may stand in the body of a region."""
    return op.name.startswith(("arith.", "math.")) and all(map(is_scalar, (*op.operand_types, *op.result_types)))


@op_definition
class ResizeOp(IreeOp):
    """Resamples each dimension whose size changes, by `nearest` or `linear` as OpenCV does. A `?` keeps its size."""

    name = "fusion.resize"

    source = operand_def(TensorType)
    mode = prop_def(StringAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, mode: str, result_type: Attribute) -> None:
        super().__init__(operands=[source], properties={"mode": StringAttr(mode)}, result_types=[result_type])

    @property
    def step(self) -> Resize:
        return Resize(self.mode.data, self.result.type.get_shape())

    def verify_(self) -> None:
        source, element = Form.of(self.source.type), self.result.type.element_type
        self.require(self.mode.data in MODES, f"has the mode {self.mode}, but needs 'nearest' or 'linear'")
        self.require(
            source.element == element, f"cannot change the element type, here from {source.element} to {element}"
        )
        problem = self.step.problem(source)
        self.require(problem is None, f"is invalid: {problem}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand, mode = parser.parse_unresolved_operand(), parse_mode(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(operand, parser.parse_type())
        parser.parse_punctuation("->")
        op = cls(source, mode, parser.parse_type())
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        printer.print_string(f" {self.mode.data}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.source.type} -> {self.result.type}")


@op_definition
class YieldOp(IreeOp):
    """Ends the body of a region with an element for each result."""

    name = "fusion.yield"

    values = var_operand_def()

    traits = lazy_traits_def(lambda: (IsTerminator(), Pure(), HasParent(ElementwiseOp, BatchOp)))

    assembly_format = "$values attr-dict `:` type($values)"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values])


class RegionOp(IreeOp):
    """An op that reads its inputs through prologues."""

    inputs = var_operand_def()
    reads = prop_def(ArrayAttr[ReadAttr])

    @property
    def read_inputs(self) -> tuple[Input, ...]:
        return tuple(Input(value, read.data) for value, read in zip(self.operands, self.reads, strict=True))

    @property
    def shape(self) -> Shape:
        return Form.of(self.results[0].type).shape

    @property
    def members(self) -> list[BatchMember]:
        return [BatchMember(self.shape, self.read_inputs)]

    def _set_up(
        self, inputs: Sequence[tuple[SSAValue, Read]], types: Sequence[Attribute], *bodies: Region, **more: Attribute
    ) -> Self:
        """Takes any number of results, so that the verifier can word what is wrong with a text."""
        properties = {"reads": ArrayAttr(ReadAttr(read) for _, read in inputs), **more}
        operands = [value for value, _ in inputs]
        Operation.__init__(self, operands=operands, result_types=types, properties=properties, regions=bodies)
        return self

    def _verify_types(self) -> None:
        self.require_count("reads", self.reads, len(self.operands))
        self.require(self.results, "needs a result")
        for type in (*self.result_types, *(each for each in self.operand_types if not is_scalar(each))):
            self.require(is_static_tensor(type), f"needs static, non-empty tensors without an encoding, not {type}")
        self.require(all(Form.of(each).shape == self.shape for each in self.result_types), "needs results of one shape")

    def _verify_members(self) -> None:
        number = 0
        for member in self.members:
            for value, read in member.inputs:
                problem = read.problem(Form.of(value.type), member.shape)
                if read.steps and is_scalar(value.type):
                    problem = "a scalar has no prologue"
                self.require(problem is None, f"cannot read input #{number}: {problem}")
                number += 1

    def _verify_body(self, body: Block) -> None:
        for member in self.members:
            elements = [read.after(Form.of(value.type)).element for value, read in member.inputs]
            self.require_types("body arguments", body.arg_types, elements)
        last = body.last_op
        self.require(isinstance(last, YieldOp), "needs a body that ends with 'fusion.yield'")
        for op in body.ops:
            if op is last:
                self.require_types("yielded values", op.operand_types, [Form.of(t).element for t in self.result_types])
            elif not is_scalar_op(op):
                self.require(False, f"takes only scalar 'arith' and 'math' ops in its body, not this '{op.name}'")

    def _finish_parsing(self, parser: Parser) -> Self:
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            self.attributes |= attributes.data
        if self.regions:
            parser.parse_region().move_blocks(self.regions[0])
        return self

    def _finish_printing(self, printer: Printer) -> None:
        printer.print_string(" -> ")
        printer.print_list(self.result_types, printer.print_attribute)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        for body in self.regions:
            printer.print_string(" ")
            printer.print_region(body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs = parse_inputs(parser)
        bodies = [Region() for _ in cls.get_irdl_definition().regions]
        return cls.__new__(cls)._set_up(inputs, _parse_result_types(parser), *bodies)._finish_parsing(parser)

    def print(self, printer: Printer) -> None:
        print_inputs(printer, self.read_inputs)
        self._finish_printing(printer)


def _parse_result_types(parser: Parser) -> list[Attribute]:
    parser.parse_punctuation("->")
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


@op_definition
class ElementwiseOp(RegionOp):
    """A scalar body at each point of one shape. An input is read through its prologue, and then broadcast."""

    name = "fusion.elementwise"

    outputs = var_result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(NoMemoryEffect(), IsolatedFromAbove())

    def __init__(self, inputs: Sequence[Input], body: Region, types: Sequence[Attribute]) -> None:
        self._set_up(inputs, types, body)

    def verify_(self) -> None:
        self._verify_types()
        self._verify_members()
        self._verify_body(self.body.block)


@op_definition
class TransformOp(RegionOp):
    """A chain of crops, casts, resizes and transposes, of which only the last value is stored."""

    name = "fusion.transform"

    result = result_def(TensorType)

    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, steps: Sequence[Step]) -> None:
        read = Read(tuple(steps))
        self._set_up([(source, read)], [read.after(Form.of(source.type)).type])

    def verify_(self) -> None:
        self.require_count("inputs", self.operands, 1)
        self._verify_types()
        ((source, read),) = self.read_inputs
        self.require(read.steps and not read.broadcast, "needs at least one step, and no broadcast")
        self._verify_members()
        self.require_types("results", self.result_types, [read.after(Form.of(source.type)).type])


@op_definition
class BatchOp(RegionOp):
    """One body for several members, whose results lie one after another along dimension 0."""

    name = "fusion.batch"

    lengths = prop_def(DenseArrayBase[I64])
    result = result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(NoMemoryEffect(), IsolatedFromAbove())

    def __init__(self, members: Sequence[BatchMember], body: Region, type: Attribute) -> None:
        lengths = DenseArrayBase.from_list(i64, [member.shape[0] for member in members])
        self._set_up([each for member in members for each in member.inputs], [type], body, lengths=lengths)

    @property
    def members(self) -> list[BatchMember]:
        inputs, lengths, rest = self.read_inputs, self.lengths.get_values(), self.shape[1:]
        count = len(inputs) // len(lengths)
        return [BatchMember((rows, *rest), inputs[at * count : (at + 1) * count]) for at, rows in enumerate(lengths)]

    def verify_(self) -> None:
        self._verify_types()
        lengths = self.lengths.get_values()
        self.require(lengths and min(lengths) > 0, "needs members, each of at least one row")
        self.require(
            self.shape[:1] == (sum(lengths),), f"has members of {sum(lengths)} rows, but gives {self.result.type}"
        )
        self.require(len(self.operands) % len(lengths) == 0, "needs equally many inputs for each member")
        self._verify_members()
        self._verify_body(self.body.block)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        members: list[BatchMember] = []
        while parser.parse_optional_keyword("rows"):
            start, rows = parser.pos, parser.parse_integer(False, False)
            members.append(BatchMember((rows,), tuple(Input(*each) for each in parse_inputs(parser))))
            if rows >= -DYNAMIC_INDEX or len(members[-1].inputs) != len(members[0].inputs):
                problem = "too many rows" if rows >= -DYNAMIC_INDEX else "another number of inputs than the first"
                parser.raise_error(f"this member has {problem}", start)
        parser.parse_punctuation("->")
        return cls(members, Region(), parser.parse_type())._finish_parsing(parser)

    def print(self, printer: Printer) -> None:
        for member in self.members:
            printer.print_string(f" rows {member.shape[0]} ")
            print_inputs(printer, member.inputs)
        self._finish_printing(printer)
