"""Turns the rows of `table.py` into op classes. Where xDSL has a class of that name, the row amends it."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, ClassVar

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseIntElementsAttr,
    ShapedType,
    TensorType,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.linalg.attributes import TypeFnAttr
from xdsl_streamhal.upstream.linalg.generic import (
    PARALLEL,
    REDUCTION,
    check_results,
    has_plain_elements,
    parse_ins_and_outs,
    parse_trailing_attributes,
    print_ins_and_outs,
    verify_loop_nest,
)
from xdsl_streamhal.upstream.linalg.scalars import ScalarBody
from xdsl_streamhal.upstream.linalg.table import NAMED_OPS, NamedOp, default_maps
from xdsl_streamhal.upstream.patching import (
    OPS_ON_DEMAND,
    amend,
    generic_when,
    optional_property,
    stricter_check,
)
from xdsl_streamhal.upstream.syntax import (
    element_type_of,
    parse_arrow_types,
    parse_optional_key,
    parse_properties,
    print_arrow_types,
    print_attributes,
    shape_of,
    split_attributes,
    tensor_types,
)

_PROPERTY_TYPES = {
    "cast": TypeFnAttr,
    "dilations": DenseIntElementsAttr,
    "indexing_maps": ArrayAttr[AffineMapAttr],
    "strides": DenseIntElementsAttr,
}
_MEMOIZED_MAPS = "linalg.memoized_indexing_maps"


def maps_attribute(maps: Sequence[AffineMap]) -> ArrayAttr[AffineMapAttr]:
    return _shared_maps_attribute(tuple(maps))


@lru_cache(maxsize=1024)
def _shared_maps_attribute(maps: tuple[AffineMap, ...]) -> ArrayAttr[AffineMapAttr]:
    return ArrayAttr(map(AffineMapAttr, maps))


class TableOperation(NamedOperation):
    """The behaviour of a named op, all of which follows from its row."""

    ROW: ClassVar[NamedOp]

    def __init__(self, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], **entries: Attribute) -> None:
        super().__init__(
            inputs,
            outputs,
            [tensor_types(outputs)],
            hidden_region=self.build_body(inputs, outputs, entries),
            **split_attributes(type(self), entries),
        )

    def __post_init__(self) -> None:
        NamedOperation.__post_init__(self)
        # MLIR's cache of the maps would go stale when a pass changes the op.
        self.attributes.pop(_MEMOIZED_MAPS, None)
        self.properties.pop(_MEMOIZED_MAPS, None)
        if "indexing_maps" in self.get_irdl_definition().properties and "indexing_maps" not in self.properties:
            self.properties["indexing_maps"] = maps_attribute(self.get_default_indexing_maps())
        if self.name.removeprefix("linalg.") in _STOCK_TYPES and "strides" in self.ROW.properties:
            # Stock xDSL has no defaults for these.
            ones = DenseIntElementsAttr.from_list(TensorType(i64, [self.ROW.window_count]), [1])
            self.properties = {"dilations": ones, "strides": ones} | self.properties

    @classmethod
    def row_for(cls, entries: Mapping[str, Attribute]) -> NamedOp:
        return cls.ROW

    @classmethod
    def build_body(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], entries: Mapping[str, Attribute]
    ) -> Region:
        row = cls.row_for(entries)
        _check_operand_counts(row, inputs, outputs)
        cast = entries.get("cast")
        is_unsigned = row.is_unsigned or (isinstance(cast, TypeFnAttr) and cast.data == "cast_unsigned")
        return ScalarBody([*inputs, *outputs], is_unsigned).finish(row.compute)

    @classmethod
    def get_hidden_region(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        return cls.build_body(inputs, outputs, {})

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        row = self.row_for(self.properties)
        if row.loops:
            steps: list[Any] = [self.properties.get(name) for name in ("strides", "dilations")]
            return default_maps(row, *(() if step is None else step.get_values() for step in steps))
        rank = len(shape_of(self.operands[-1].type)) if self.operands else 0
        shaped, scalar = AffineMap.identity(rank), AffineMap(rank, 0, ())
        return [shaped if isinstance(type, ShapedType) else scalar for type in self.operand_types]

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        written: Any = self.properties.get("indexing_maps")
        return maps_attribute(self.get_default_indexing_maps()) if written is None else written

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        output = self.get_indexing_maps().data[-1].data
        parallel = {loop for index in output.results for loop in index.used_dims()}
        return ArrayAttr(PARALLEL if loop in parallel else REDUCTION for loop in range(output.num_dims))

    def verify_(self) -> None:
        row = self.row_for(self.properties)
        _check_operand_counts(row, self.inputs, self.outputs)
        for name in ("strides", "dilations"):
            step: Any = self.properties.get(name)
            if step is not None and (len(step) != row.window_count or min(step.get_values()) < 1):
                raise VerifyException(f"expects {row.window_count} positive {name}")
        if len(self.get_indexing_maps()) != len(self.operands):
            raise VerifyException("expects an indexing map for each operand")
        verify_loop_nest(self)

    @classmethod
    def parse(cls, parser: Parser, **implied: Attribute) -> Any:
        entries = implied | _parse_optional_maps(parser) | parse_properties(parser) | parser.parse_optional_attr_dict()
        inputs, outputs = parse_ins_and_outs(parser)
        entries |= parse_trailing_attributes(parser) | parser.parse_optional_attr_dict()
        result_types = parse_arrow_types(parser)
        # Older releases print the maps last.
        entries |= _parse_optional_maps(parser)
        body = cls.build_body(inputs, outputs, entries)
        return cls.build(
            operands=[inputs, outputs], result_types=[result_types], regions=[body], **split_attributes(cls, entries)
        )

    def print(self, printer: Printer) -> None:
        maps: Any = self.properties.get("indexing_maps")
        is_required = self.name == "linalg.contract"
        if maps is not None and (is_required or [each.data for each in maps] != [*self.get_default_indexing_maps()]):
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(maps)
        print_attributes(printer, self, ("indexing_maps", "kind"))
        print_ins_and_outs(printer, self.inputs, self.outputs)
        print_arrow_types(printer, self.result_types)


def _check_operand_counts(row: NamedOp, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> None:
    if (len(inputs), len(outputs)) != (row.input_count, 1):
        raise VerifyException(f"expects {row.input_count} inputs and 1 output, got {len(inputs)} and {len(outputs)}")


def _parse_optional_maps(parser: Parser) -> dict[str, Attribute]:
    return {"indexing_maps": parser.parse_attribute()} if parse_optional_key(parser, "indexing_maps") else {}


def _differs_from_stock(op: TableOperation) -> bool:
    """Whether stock xDSL would give the custom form other maps or another body."""
    types = [element_type_of(each) for each in op.operand_types]
    if op.name == "linalg.fill" and not has_plain_elements(op):
        return False  # It refuses these in any form.
    if [each.data for each in op.get_indexing_maps()] != [*op.get_default_indexing_maps()]:
        return True
    if op.name == "linalg.quantized_matmul":
        return types != [i8, i8, i32, i32, i32]
    sums_booleans = types[0] == i1 and op.name not in ("linalg.fill", "linalg.copy")
    return len(set(types)) > 1 or sums_booleans or not has_plain_elements(op)


_STOCK_TYPES: dict[str, Any] = {op_type.name.removeprefix("linalg."): op_type for op_type in Linalg.operations}


@cache
def named_op_type(name: str) -> type[TableOperation]:
    """The class of an op of the table, such as `batch_matmul`. Few programs use many, so each is made on demand."""
    row = NAMED_OPS[name]
    if op_type := _STOCK_TYPES.get(name):
        for member, value in vars(TableOperation).items():
            if member == "__post_init__" or not member.startswith("_"):
                setattr(op_type, member, value)
        op_type.get_irdl_definition().properties.pop(_MEMOIZED_MAPS, None)
        op_type.get_irdl_definition().accessor_names.pop("memoized_indexing_maps", None)
        generic_when(_differs_from_stock, op_type)
    else:
        members = {
            "name": f"linalg.{name}",
            "__doc__": f"MLIR's `linalg.{name}`, as its row defines it.",
            "__annotations__": {},
        }
        op_type = op_definition(type(f"{name.title().replace('_', '')}Op", (TableOperation,), members))
    op_type.ROW = row
    properties = {each: optional_property(_PROPERTY_TYPES[each]) for each in row.properties}
    amend(op_type, properties=properties, verifier=TableOperation.verify_)
    stricter_check(op_type)(check_results)
    return op_type


def _add_all() -> None:
    for name in NAMED_OPS:
        if name in _STOCK_TYPES:
            named_op_type(name)
        else:
            OPS_ON_DEMAND[f"linalg.{name}"] = partial(named_op_type, name)


_add_all()
