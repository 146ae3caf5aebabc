"""`linalg.map`, `reduce`, `broadcast` and `transpose`: structured ops whose results follow from their outputs."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, ShapedType, TensorType
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import BroadcastOp, ReduceOp, TransposeOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    VarOperandDef,
    base,
    operand_def,
    region_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.linalg.generic import (
    PARALLEL,
    REDUCTION,
    check_results,
    has_plain_elements,
    parse_ins_and_outs,
    print_ins_and_outs,
    verify_loop_nest,
)
from xdsl_streamhal.upstream.linalg.named import maps_attribute
from xdsl_streamhal.upstream.linalg.scalars import ScalarBody
from xdsl_streamhal.upstream.patching import (
    amend,
    classmethod_of,
    generic_when,
    has_attributes,
    method_of,
    stricter_check,
)
from xdsl_streamhal.upstream.syntax import (
    element_type_of,
    parse_arguments,
    parse_integer_array,
    parse_properties,
    shape_of,
    split_attributes,
    tensor_types,
)


@op_definition
class MapOp(IRDLOperation):
    """Applies its body to the elements at each index of its inputs."""

    name = "linalg.map"
    inputs = var_operand_def(ShapedType)
    init = operand_def(ShapedType)
    result = var_result_def(TensorType)
    body = region_def("single_block")

    def __init__(self, inputs: Sequence[SSAValue], init: SSAValue) -> None:
        body = Region(Block(arg_types=[element_type_of(each.type) for each in (*inputs, init)]))
        super().__init__(operands=[inputs, init], result_types=[tensor_types([init])], regions=[body])

    def __post_init__(self) -> None:
        super().__post_init__()
        # In older releases the body has no argument for the output.
        block = self.regions[0].first_block if self.regions else None
        if block and len(block.args) == len(self.operands) - 1:
            block.insert_arg(element_type_of(self.init.type), len(block.args))

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return (self.init,)

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        return maps_attribute([AffineMap.identity(len(shape_of(self.init.type)))] * len(self.operands))

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return ArrayAttr([PARALLEL] * len(shape_of(self.init.type)))

    def verify_(self) -> None:
        _verify_structure(self)


_INTEGER_LIST = {BroadcastOp: "dimensions", ReduceOp: "dimensions", TransposeOp: "permutation"}


@classmethod_of(MapOp, ReduceOp, BroadcastOp, TransposeOp)
def parse(cls: Any, parser: Parser) -> Operation:
    has_body = cls in (MapOp, ReduceOp)
    payload = _parse_optional_payload(parser) if has_body else None
    entries = parse_properties(parser) | parser.parse_optional_attr_dict()
    inputs, outputs = parse_ins_and_outs(parser)
    if not outputs or (not has_body and len(inputs) != 1):
        raise VerifyException("has the wrong number of inputs or outputs")
    if keyword := _INTEGER_LIST.get(cls):
        parser.parse_keyword(keyword)
        parser.parse_punctuation("=")
        entries[keyword] = parse_integer_array(parser)
    entries |= parser.parse_optional_attr_dict()

    operands = [*inputs, *outputs]
    if payload:
        body = _body_around(*payload, operands, is_reduction=cls is ReduceOp)
    elif has_body:
        body = parser.parse_region(parse_arguments(parser))
    else:
        body = ScalarBody(operands).finish(lambda body, element, *outs: element)
    result_types = tensor_types(outputs)
    return cls.create(operands=operands, result_types=result_types, regions=[body], **split_attributes(cls, entries))


def _parse_optional_payload(parser: Parser) -> tuple[type[IRDLOperation], dict[str, Attribute]] | None:
    """The short form of a body of one op: `{ arith.addf }`."""
    if not parser.parse_optional_punctuation("{"):
        return None
    op_type: Any = parser._get_op_by_name(parser.parse_identifier_or_str_literal())
    entries = parser.parse_optional_attr_dict()
    parser.parse_punctuation("}")
    return op_type, entries


def _body_around(
    op_type: type[IRDLOperation], entries: dict[str, Attribute], operands: Sequence[SSAValue], is_reduction: bool
) -> Region:
    block = Block(arg_types=[element_type_of(operand.type) for operand in operands])
    *elements, out = block.args
    arguments = [out, *elements] if is_reduction else elements
    op = op_type.create(operands=arguments, result_types=[out.type], **split_attributes(op_type, entries))
    block.add_ops([op, YieldOp.create(operands=op.results)])
    return Region(block)


@method_of(MapOp, ReduceOp, BroadcastOp, TransposeOp)
def print(self: Any, printer: Printer) -> None:
    print_ins_and_outs(printer, self.inputs, self.outputs)
    if keyword := _INTEGER_LIST.get(type(self)):
        printer.print_string(f" {keyword} = {list(self.properties[keyword].get_values())}")
    printer.print_op_attributes(self.attributes)
    if isinstance(self, MapOp | ReduceOp):
        body = self.regions[0]
        with printer.delimited(" (", ") "):
            printer.print_list(body.block.args, printer.print_block_argument)
        printer.print_region(body, print_entry_block_args=False)


def _map_without(dimensions: Sequence[int], rank: int) -> AffineMap:
    return AffineMap(rank, 0, tuple(AffineDimExpr(loop) for loop in range(rank) if loop not in dimensions))


@method_of(ReduceOp, BroadcastOp)
def get_indexing_maps(self: Any) -> ArrayAttr[AffineMapAttr]:
    rank = _loop_count(self)
    maps = [AffineMap.identity(rank), _map_without(self.dimensions.get_values(), rank)]
    input_map, output_map = maps if isinstance(self, ReduceOp) else reversed(maps)
    count = len(self.operands) // 2
    return maps_attribute([input_map] * count + [output_map] * count)


@method_of(ReduceOp, BroadcastOp)
def get_iterator_types(self: Any) -> ArrayAttr[IteratorTypeAttr]:
    reduced = self.dimensions.get_values() if isinstance(self, ReduceOp) else ()
    return ArrayAttr(REDUCTION if loop in reduced else PARALLEL for loop in range(_loop_count(self)))


def _loop_count(op: Operation) -> int:
    return len(shape_of(op.operands[0 if isinstance(op, ReduceOp) else -1].type))


def _verify_structure(op: MapOp | LinalgStructuredOperation) -> None:
    if not op.outputs:
        raise VerifyException("expects an output")
    if keyword := _INTEGER_LIST.get(type(op)):
        array: Any = op.properties[keyword]
        listed, rank = array.get_values(), _loop_count(op)
        is_complete = keyword != "permutation" or len(listed) == rank
        if len(set(listed) & set(range(rank))) != len(listed) or not is_complete:
            raise VerifyException(f"has the {keyword} {list(listed)}, which does not suit rank {rank}")
    verify_loop_nest(op)


def _give_structured_interface() -> None:
    for op_type in (MapOp, ReduceOp, BroadcastOp):
        for helper in ("get_num_loops", "get_loops_to_shapes_map", "get_static_shapes"):
            setattr(op_type, helper, getattr(LinalgStructuredOperation, helper))
    for op_type in (ReduceOp, BroadcastOp):
        for name, getter in {
            "inputs": lambda op: op.operands[: len(op.operands) // 2],
            "outputs": lambda op: op.operands[len(op.operands) // 2 :],
            "body": lambda op: op.regions[0],
        }.items():
            setattr(op_type, name, property(getter))


def _let_reduce_take_several_inputs() -> None:
    definition = ReduceOp.get_irdl_definition()
    definition.operands[:] = [(name, VarOperandDef(base(ShapedType))) for name in ("inputs", "inits")]
    definition.options.append(SameVariadicOperandSize())
    amend(ReduceOp)


_give_structured_interface()
_let_reduce_take_several_inputs()
for _op_type in _INTEGER_LIST:
    amend(_op_type, verifier=_verify_structure)
stricter_check(MapOp, ReduceOp, BroadcastOp)(check_results)
generic_when(has_attributes, ReduceOp)
generic_when(lambda op: op.attributes or not has_plain_elements(op), BroadcastOp, TransposeOp)
