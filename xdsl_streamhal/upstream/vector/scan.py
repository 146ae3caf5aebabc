"""`vector.scan`."""

from typing import Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import BoolAttr, IntegerAttr, VectorType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.syntax import check_types, element_type_of, parse_optional_key, shape_of, split_attributes
from xdsl_streamhal.upstream.vector.reductions import check_kind


@op_definition
class ScanOp(IRDLOperation):
    """The running combinations along a dimension, and the last of them.

    An exclusive scan starts from the initial value and leaves each element out of its own result. An inclusive one
    ignores the initial value.
    """

    name = "vector.scan"
    source = operand_def(VectorType)
    initial_value = operand_def(VectorType)
    kind = prop_def(vector.CombiningKindAttr)
    reduction_dim = prop_def(IntegerAttr)
    inclusive = prop_def(BoolAttr)
    dest = result_def(VectorType)
    accumulated_value = result_def(VectorType)
    traits = traits_def(Pure())

    def __init__(
        self, kind: Attribute, source: SSAValue, initial: SSAValue, dimension: int, is_inclusive: bool
    ) -> None:
        properties = {"reduction_dim": IntegerAttr(dimension, i64), "inclusive": BoolAttr.from_bool(is_inclusive)}
        super().__init__(
            operands=[source, initial],
            properties={"kind": kind, **properties},
            result_types=[source.type, initial.type],
        )

    @property
    def dimension(self) -> int:
        return self.reduction_dim.value.data

    @property
    def is_inclusive(self) -> bool:
        return bool(self.inclusive.value.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries: dict[str, Attribute] = {
            "kind": vector.CombiningKindAttr(vector.CombiningKindAttr.parse_parameter(parser))
        }
        parser.parse_punctuation(",")
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        # Older releases have these two among the attributes.
        if parse_optional_key(parser, "reduction_dim"):
            entries["reduction_dim"] = IntegerAttr(parser.parse_integer(), i64)
            for word in (",", "inclusive", "="):
                parser.parse_characters(word)
            entries["inclusive"] = BoolAttr.from_bool(parser.parse_boolean())
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        operands = parser.resolve_operands(names, types, parser.pos)
        return cls.create(operands=operands, result_types=types, **split_attributes(cls, entries))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.kind.data}>, ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(f" reduction_dim = {self.dimension}, inclusive = {str(self.is_inclusive).lower()}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.source.type}, {self.initial_value.type}")

    def verify_(self) -> None:
        shape, dimension = shape_of(self.source.type), self.dimension
        if not 0 <= dimension < len(shape):
            raise VerifyException(f"reduction dimension {dimension} has to be less than {len(shape)}")
        reduced = VectorType(element_type_of(self.source.type), shape[:dimension] + shape[dimension + 1 :])
        check_types("an initial value", [self.initial_value.type], [reduced])
        check_types("results", self.result_types, self.operand_types)
        check_kind(self.kind.data, self.source.type)
