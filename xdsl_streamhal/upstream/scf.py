"""`scf.forall`, the forms of the other `scf` ops that xDSL refuses, and checks of what their regions yield."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, DenseArrayBase, IndexType, TensorType, UnitAttr, i1, i64
from xdsl.dialects.utils import (
    get_dynamic_index_list,
    parse_assignment,
    print_assignment,
    print_dynamic_index_list,
    verify_dynamic_index_list,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, NoTerminator, RecursiveMemoryEffect, SingleBlockImplicitTerminator
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import amend, extend, optional_property, stricter_check
from xdsl_streamhal.upstream.syntax import (
    check_types,
    mixed_indices,
    parse_arrow_types,
    parse_mixed_indices,
    print_arrow_types,
    print_attributes,
    split_attributes,
)

_PARENS = Parser.Delimiter.PAREN
_Assignments = Sequence[tuple[Parser.UnresolvedArgument, UnresolvedOperand]]


def _parse_flag(parser: Parser, keyword: str, name: str) -> dict[str, Attribute]:
    return {name: UnitAttr()} if parser.parse_optional_keyword(keyword) else {}


def _parse_assignments(parser: Parser) -> _Assignments:
    return parser.parse_optional_comma_separated_list(_PARENS, lambda: parse_assignment(parser)) or ()


def _print_assignments(printer: Printer, arguments: Sequence[Any], values: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(zip(arguments, values, strict=True), lambda pair: print_assignment(printer, *pair))


def _resolve(
    parser: Parser, assignments: _Assignments, types: Sequence[Attribute]
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """The block arguments, and the values that they start with."""
    values = parser.resolve_operands([value for _, value in assignments], types, parser.pos)
    return [argument.resolve(type) for (argument, _), type in zip(assignments, types, strict=True)], values


def _terminated(region: Region, terminator: type[Operation] = scf.YieldOp) -> Region:
    """The region with the terminator that its custom form may leave out."""
    if region.last_block is None:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator, value_if_unregistered=False):
        block.add_op(terminator.create(regions=[Region(Block())] if terminator is InParallelOp else []))
    return region


@op_definition
class InParallelOp(IRDLOperation):
    """Holds the ops that put an iteration's results into the shared outputs."""

    name = "scf.forall.in_parallel"
    region = region_def("single_block")
    traits = lazy_traits_def(lambda: (IsTerminator(), NoTerminator(), HasParent(ForallOp)))

    def __init__(self, ops: Sequence[Operation] = ()) -> None:
        super().__init__(regions=[Region(Block(ops))])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parser.parse_region(())], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.region, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


_BOUNDS = ("LowerBound", "UpperBound", "Step")


@op_definition
class ForallOp(IRDLOperation):
    """A loop nest whose iterations are independent. The body takes the indices, then the shared outputs."""

    name = "scf.forall"
    dynamicLowerBound = var_operand_def(IndexType)
    dynamicUpperBound = var_operand_def(IndexType)
    dynamicStep = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    staticLowerBound = prop_def(DenseArrayBase.constr(i64))
    staticUpperBound = prop_def(DenseArrayBase.constr(i64))
    staticStep = prop_def(DenseArrayBase.constr(i64))
    mapping = opt_prop_def(ArrayAttr)
    res = var_result_def(TensorType)
    region = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(RecursiveMemoryEffect(), SingleBlockImplicitTerminator(InParallelOp))

    def __init__(
        self,
        upper_bounds: Sequence[SSAValue | int],
        outputs: Sequence[SSAValue] = (),
        *,
        lower_bounds: Sequence[SSAValue | int] = (),
        steps: Sequence[SSAValue | int] = (),
        mapping: ArrayAttr | None = None,
    ) -> None:
        """The body is empty. End it with an `InParallelOp`."""
        rank, types = len(upper_bounds), [each.type for each in outputs]
        dynamic, static = zip(
            *map(mixed_indices, (lower_bounds or [0] * rank, upper_bounds, steps or [1] * rank)), strict=True
        )
        bounds = dict(zip(("staticLowerBound", "staticUpperBound", "staticStep"), static, strict=True))
        super().__init__(
            operands=[*dynamic, outputs],
            result_types=[types],
            properties={**bounds, "mapping": mapping},
            regions=[Region(Block(arg_types=[IndexType()] * rank + types))],
        )

    @property
    def bounds(self) -> list[list[SSAValue | int]]:
        """The lower bounds, the upper bounds and the steps."""
        return [get_dynamic_index_list(static, dynamic, DYNAMIC_INDEX) for static, dynamic in self._mixed_bounds()]

    def _mixed_bounds(self) -> list[tuple[Sequence[int], Sequence[SSAValue]]]:
        return [(getattr(self, f"static{name}").get_values(), getattr(self, f"dynamic{name}")) for name in _BOUNDS]

    def verify_(self) -> None:
        rank = len(self.staticUpperBound)
        for static, dynamic in self._mixed_bounds():
            verify_dynamic_index_list(static, dynamic, DYNAMIC_INDEX)
            if len(static) != rank:
                raise VerifyException("expects as many lower bounds and steps as upper bounds")
        check_types("results", self.result_types, self.outputs.types)
        check_types("body arguments", self.region.block.arg_types, [*[IndexType()] * rank, *self.outputs.types])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        indices = _parse_indices(parser)
        if parser.parse_optional_keyword("in"):
            lower, step = (([], DenseArrayBase.from_list(i64, [value] * len(indices))) for value in (0, 1))
            bounds = [lower, parse_mixed_indices(parser, _PARENS), step]
        else:
            bounds = []
            for word in ("=", "to", "step"):
                parser.parse_characters(word)
                bounds.append(parse_mixed_indices(parser, _PARENS))
        shared = _parse_assignments(parser) if parser.parse_optional_keyword("shared_outs") else ()
        types = parse_arrow_types(parser)
        arguments, outputs = _resolve(parser, shared, types)
        body = _terminated(parser.parse_region([*indices, *arguments]), InParallelOp)
        entries = parser.parse_optional_attr_dict()
        entries |= {f"static{name}": static for name, (_, static) in zip(_BOUNDS, bounds, strict=True)}
        operands = [*(dynamic for dynamic, _ in bounds), outputs]
        return cls.build(operands=operands, result_types=[types], regions=[body], **split_attributes(cls, entries))

    def print(self, printer: Printer) -> None:
        arguments, rank = self.region.block.args, len(self.staticUpperBound)
        with printer.delimited(" (", ")"):
            printer.print_list(arguments[:rank], printer.print_operand)
        lower, upper, step = self._mixed_bounds()
        is_normalized = not any(lower[0]) and set(step[0]) <= {1}
        for word, (static, dynamic) in (
            {"in": upper} if is_normalized else {"=": lower, "to": upper, "step": step}
        ).items():
            printer.print_string(f" {word} ")
            print_dynamic_index_list(printer, DYNAMIC_INDEX, dynamic, static, delimiter=_PARENS)
        if self.outputs:
            printer.print_string(" shared_outs")
            _print_assignments(printer, arguments[rank:], self.outputs)
        print_arrow_types(printer, self.result_types)
        printer.print_string(" ")
        printer.print_region(self.region, print_entry_block_args=False)
        print_attributes(printer, self, [f"static{name}" for name in _BOUNDS])


def _parse_indices(parser: Parser) -> list[Parser.Argument]:
    names = parser.parse_comma_separated_list(_PARENS, lambda: parser.parse_argument(expect_type=False))
    return [name.resolve(IndexType()) for name in names]


def _parse_for(cls: type[IRDLOperation], parser: Parser) -> Operation:
    properties = _parse_flag(parser, "unsigned", "unsignedCmp")
    index, bounds = parser.parse_argument(expect_type=False), []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        bounds.append(parser.parse_unresolved_operand())
    carried = _parse_assignments(parser) if parser.parse_optional_keyword("iter_args") else ()
    types = parse_arrow_types(parser)
    arguments, initial = _resolve(parser, carried, types)
    index_type = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
    return cls.create(
        operands=[*(parser.resolve_operand(bound, index_type) for bound in bounds), *initial],
        result_types=types,
        regions=[_terminated(parser.parse_region([index.resolve(index_type), *arguments]))],
        **split_attributes(cls, properties | parser.parse_optional_attr_dict()),
    )


def _parse_if(cls: type[Operation], parser: Parser) -> Operation:
    condition, types = parser.parse_operand(i1), parse_arrow_types(parser)
    regions = [_terminated(parser.parse_region())]
    regions.append(_terminated(parser.parse_region()) if parser.parse_optional_keyword("else") else Region())
    attributes = parser.parse_optional_attr_dict()
    return cls.create(operands=[condition], result_types=types, regions=regions, attributes=attributes)


def _parse_while(cls: type[Operation], parser: Parser) -> Operation:
    carried = _parse_assignments(parser)
    parser.parse_punctuation(":")
    signature = parser.parse_function_type()
    arguments, initial = _resolve(parser, carried, signature.inputs.data)
    before = parser.parse_region(arguments)
    parser.parse_keyword("do")
    regions = [before, parser.parse_region()]
    attributes = parser.parse_optional_attr_dict() if parser.parse_optional_keyword("attributes") else {}
    return cls.create(operands=initial, result_types=signature.outputs.data, regions=regions, attributes=attributes)


def _parse_index_switch(cls: type[Operation], parser: Parser) -> Operation:
    op = _stock_parse_index_switch(parser)
    for region in op.regions:
        _terminated(region)
    return op


def _parse_execute_region(cls: type[Operation], parser: Parser) -> Operation:
    return cls.create(
        result_types=parse_arrow_types(parser),
        properties=_parse_flag(parser, "no_inline", "no_inline"),
        regions=[_terminated(body) if (body := parser.parse_region()).blocks else body],
        attributes=parser.parse_optional_attr_dict(),
    )


def _print_execute_region(op: scf.ExecuteRegionOp, printer: Printer) -> None:
    print_arrow_types(printer, op.result_types)
    printer.print_string(" ")
    printer.print_region(op.region)
    printer.print_op_attributes(op.attributes)


def _parse_parallel(cls: type[IRDLOperation], parser: Parser) -> Operation:
    properties, indices, bounds = _parse_flag(parser, "unsigned", "unsignedCmp"), _parse_indices(parser), []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        bounds.append(parser.parse_comma_separated_list(_PARENS, lambda: parser.parse_operand(IndexType())))
    has_initial = parser.parse_optional_keyword("init")
    initial = parser.parse_comma_separated_list(_PARENS, parser.parse_unresolved_operand) if has_initial else []
    types = parse_arrow_types(parser)
    return cls.build(
        operands=[*bounds, parser.resolve_operands(initial, types, parser.pos)],
        result_types=[types],
        regions=[_terminated(parser.parse_region(indices), scf.ReduceOp)],
        **split_attributes(cls, properties | parser.parse_optional_attr_dict()),
    )


def _print_for(op: scf.ForOp, printer: Printer) -> None:
    if "unsignedCmp" in op.properties:
        printer.print_string(" unsigned")
    _stock_print_for(op, printer)


def _print_while(op: scf.WhileOp, printer: Printer) -> None:
    printer.print_string(" ")
    _print_assignments(printer, op.before_region.block.args, op.arguments)
    printer.print_string(" : ")
    printer.print_function_type(op.operand_types, op.result_types)
    printer.print_string(" ")
    printer.print_region(op.before_region, print_entry_block_args=False)
    printer.print_string(" do ")
    printer.print_region(op.after_region)
    printer.print_op_attributes(op.attributes, print_keyword=True)


def _yielded(block: Block) -> Sequence[Attribute]:
    if not isinstance(block.last_op, scf.YieldOp):
        raise VerifyException("expects its region to end with 'scf.yield'")
    return block.last_op.operand_types


@stricter_check(scf.IfOp)
def _check_if(op: scf.IfOp) -> None:
    if op.results and not op.false_region.blocks:
        raise VerifyException("must have an else block if defining values")
    for block in (*op.true_region.blocks, *op.false_region.blocks):
        check_types("block arguments", block.arg_types, ())
        check_types("yielded values", _yielded(block), op.result_types)


@stricter_check(scf.ForOp)
def _check_for(op: scf.ForOp) -> None:
    check_types("results", op.result_types, op.iter_args.types)


@stricter_check(scf.ExecuteRegionOp)
def _check_execute_region(op: scf.ExecuteRegionOp) -> None:
    for block in op.region.blocks:
        if isinstance(block.last_op, scf.YieldOp):
            check_types("yielded values", _yielded(block), op.result_types)


def _verify_while(op: scf.WhileOp) -> None:
    check_types("'before' arguments", op.before_region.block.arg_types, op.operand_types)
    check_types("'after' arguments", op.after_region.block.arg_types, op.result_types)


@stricter_check(scf.WhileOp)
def _check_while(op: scf.WhileOp) -> None:
    if not isinstance(condition := op.before_region.block.last_op, scf.ConditionOp):
        raise VerifyException("expects the 'before' region to terminate with 'scf.condition'")
    check_types("forwarded values", condition.args.types, op.result_types)
    check_types("yielded values", _yielded(op.after_region.block), op.operand_types)


_stock_parse_index_switch = scf.IndexSwitchOp.parse
_stock_print_for = scf.ForOp.print

extend(scf.Scf, ForallOp, InParallelOp)
amend(scf.ForOp, properties={"unsignedCmp": optional_property(UnitAttr)}, parse=_parse_for, print=_print_for)
amend(scf.ParallelOp, properties={"unsignedCmp": optional_property(UnitAttr)}, parse=_parse_parallel)
amend(scf.IfOp, parse=_parse_if)
amend(scf.WhileOp, parse=_parse_while, print=_print_while, verifier=_verify_while)
amend(scf.IndexSwitchOp, parse=_parse_index_switch)
amend(
    scf.ExecuteRegionOp,
    hints={"no_inline": optional_property(UnitAttr)},
    parse=_parse_execute_region,
    print=_print_execute_region,
)
