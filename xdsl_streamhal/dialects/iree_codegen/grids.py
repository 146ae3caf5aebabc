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
from xdsl.dialects.utils import print_dynamic_index_list
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import opt_prop_def, prop_def, region_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from xdsl_streamhal.dialects.common.effects import HasOutsideEffect
from xdsl_streamhal.dialects.common.executables import require_returns
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.dialects.common.terminators import Return
from xdsl_streamhal.upstream.syntax import (
    mixed_indices,
    parse_integer_array,
    parse_mixed_indices,
    parse_optional_key,
    with_entries,
)

_SIZE_TYPES = {"subgroup_size": i64, "workgroup_local_memory": IndexType()}


@op_definition
class WorkgroupCountHintOp(IreeOp):
    """The workgroups along x, y and z that the kernel around it needs. Of several hints the largest counts."""

    name = "iree_codegen.workgroup_count_hint"

    sizes = var_operand_def(IndexType)
    static_sizes = prop_def(DenseArrayBase[I64])

    traits = traits_def(HasOutsideEffect())

    def __init__(self, sizes: Sequence[int | SSAValue]) -> None:
        dynamic, static = mixed_indices(sizes)
        super().__init__(operands=[dynamic], properties={"static_sizes": static})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        dynamic, static = parse_mixed_indices(parser, parser.Delimiter.PAREN)
        op = cls.create(operands=dynamic, properties={"static_sizes": static})
        return with_entries(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        static = self.static_sizes.get_values()
        print_dynamic_index_list(printer, DYNAMIC_INDEX, self.sizes, static, delimiter=Parser.Delimiter.PAREN)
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
        function, sizes = parser.parse_symbol_name().data, dict[str, Attribute]()
        if parse_optional_key(parser, "workgroup_size"):
            sizes["workgroup_size"] = parse_integer_array(parser)
        sizes |= {
            name: IntegerAttr(parser.parse_integer(), type_)
            for name, type_ in _SIZE_TYPES.items()
            if parse_optional_key(parser, name)
        }
        return with_entries(cls(function, parser.parse_region()), sizes | parser.parse_optional_attr_dict())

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
class YieldOp(Return):
    """Ends the region of a `dispatch_config`."""

    name = "iree_codegen.yield"
