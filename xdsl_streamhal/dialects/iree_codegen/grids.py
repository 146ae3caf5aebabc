"""How many workgroups run a kernel that has been distributed to them, and of how many threads."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    FlatSymbolRefAttrConstr,
    IndexType,
    IntegerAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, region_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure, ReturnLike

from xdsl_streamhal.dialects.common.effects import HasOutsideEffect
from xdsl_streamhal.dialects.common.executables import require_returns
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition

_SIZE_TYPES = {"subgroup_size": i64, "workgroup_local_memory": IndexType()}


@op_definition
class WorkgroupCountHintOp(IreeOp):
    """The workgroups along x, y and z that the kernel around it needs. Of several hints the largest counts."""

    name = "iree_codegen.workgroup_count_hint"

    sizes = var_operand_def(IndexType)
    static_sizes = prop_def(DenseArrayBase[I64])

    traits = traits_def(HasOutsideEffect())

    def __init__(self, sizes: Sequence[int | SSAValue]) -> None:
        static = DenseArrayBase.from_list(i64, [each if isinstance(each, int) else DYNAMIC_INDEX for each in sizes])
        dynamic = [each for each in sizes if isinstance(each, SSAValue)]
        super().__init__(operands=[dynamic], properties={"static_sizes": static})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def size() -> int | SSAValue:
            return parser.parse_optional_operand(IndexType()) or parser.parse_integer(allow_boolean=False)

        op = cls(parser.parse_comma_separated_list(parser.Delimiter.PAREN, size))
        op.attributes |= parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        dynamic = iter(self.sizes)
        with printer.in_parens():
            printer.print_list(
                self.static_sizes.get_values(),
                lambda each: printer.print_operand(next(dynamic)) if each == DYNAMIC_INDEX else printer.print_int(each),
            )
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        self.require(len(self.static_sizes) <= 3, "has more than 3 sizes")
        self.require_count("dynamic sizes", self.sizes, self.static_sizes.get_values().count(DYNAMIC_INDEX))


@op_definition
class DispatchConfigOp(IreeOp):
    """Beside a kernel, what its export will say. The region gives the workgroup count for a device and a workload."""

    name = "iree_codegen.dispatch_config"

    function_ref = prop_def(FlatSymbolRefAttrConstr)
    workgroup_size = opt_prop_def(DenseArrayBase[I64])
    subgroup_size = opt_prop_def(IntegerAttr)
    workgroup_local_memory = opt_prop_def(IntegerAttr)
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove())

    def __init__(self, function: str, body: Region) -> None:
        super().__init__(properties={"function_ref": SymbolRefAttr(function)}, regions=[body])

    @staticmethod
    def of(function: Operation) -> "DispatchConfigOp | None":
        name = function.properties.get("sym_name")
        configs = (op for op in (function.parent.ops if function.parent else ()) if isinstance(op, DispatchConfigOp))
        return next((op for op in configs if op.function_ref.root_reference == name), None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def has(keyword: str) -> bool:
            return bool(parser.parse_optional_keyword(keyword) and parser.parse_punctuation("="))

        function, sizes = parser.parse_symbol_name().data, dict[str, Attribute]()
        if has("workgroup_size"):
            numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            sizes["workgroup_size"] = DenseArrayBase.from_list(i64, numbers)
        sizes |= {name: IntegerAttr(parser.parse_integer(), type_) for name, type_ in _SIZE_TYPES.items() if has(name)}
        op = cls(function, parser.parse_region())
        op.properties |= sizes
        op.attributes |= parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.function_ref} ")
        if self.workgroup_size is not None:
            printer.print_string(f"workgroup_size = {list(self.workgroup_size.get_values())} ")
        for name in _SIZE_TYPES:
            if isinstance(size := self.properties.get(name), IntegerAttr):
                printer.print_string(f"{name} = {size.value.data} ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        require_returns(self, self.body, "a workgroup count", [IndexType()] * 3)


@op_definition
class YieldOp(IreeOp):
    """Ends the region of a `dispatch_config`."""

    name = "iree_codegen.yield"

    values = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def __init__(self, *values: SSAValue) -> None:
        super().__init__(operands=[values])
