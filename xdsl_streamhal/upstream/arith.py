"""The `arith` ops that xDSL lacks, its missing flags, and casts and comparisons of tensors and vectors."""

from collections.abc import Callable
from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr, boolLike, floatingPointLike, signlessIntegerLike
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, ShapedType, UnitAttr, container_of, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IntSetConstraint,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import (
    amend,
    classmethod_of,
    extend,
    generic_when,
    has_attributes,
    method_of,
    optional_property,
    stricter_check,
)
from xdsl_streamhal.upstream.syntax import (
    booleans_like,
    element_type_of,
    print_attributes,
    shape_of,
    shapes_may_match,
    split_attributes,
)

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
"""The keyword for each value of a `roundingmode` property."""

NO_FAST_MATH = FastMathFlagsAttr("none")
FAST_MATH_SYNTAX = "(`fastmath` `` $fastmath^)?"
ROUNDING_SYNTAX = f"custom<RoundingMode>($roundingmode) {FAST_MATH_SYNTAX}"
_CAST_TYPES = "attr-dict `:` type($input) `to` type($result)"
_SCALING_TYPES = "attr-dict `:` type($input) `,` type($scale) `to` type($result)"

_INTEGERS = container_of(IntegerType)


def parse_fast_math(parser: Parser) -> dict[str, Attribute]:
    is_there = parser.parse_optional_keyword("fastmath")
    return {"fastmath": FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))} if is_there else {}


def print_fast_math(printer: Printer, flags: FastMathFlagsAttr) -> None:
    if flags != NO_FAST_MATH:
        printer.print_string(" fastmath")
        flags.print_parameter(printer)


@irdl_custom_directive
class RoundingMode(CustomDirective):
    """An optional keyword, which stands for its number."""

    mode: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if keyword := parser.parse_optional_keyword_in(ROUNDING_MODES):
            self.mode.set(state, IntegerAttr(ROUNDING_MODES.index(keyword), i32))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if isinstance(mode := self.mode.get(op), IntegerAttr):
            state.print_whitespace(printer)
            printer.print_string(ROUNDING_MODES[mode.value.data])


ROUNDING_MODE = IntegerAttr.constr(i32, value=IntSetConstraint(frozenset(range(len(ROUNDING_MODES)))))


def _cast_verifier(is_allowed: Callable[[Any, Any], bool]) -> Callable[[Operation], None]:
    def verify_cast(op: Operation) -> None:
        source, target = op.operands[0].type, op.results[0].type
        same_kind = type(source) is type(target) or not any(isinstance(each, ShapedType) for each in (source, target))
        same_shape = same_kind and shapes_may_match(shape_of(source), shape_of(target))
        if not same_shape or not is_allowed(element_type_of(source), element_type_of(target)):
            raise VerifyException(f"operand type '{source}' and result type '{target}' are cast incompatible")

    return verify_cast


_verify_any_cast = _cast_verifier(lambda source, target: True)
_verify_widening = _cast_verifier(lambda source, target: source.bitwidth < target.bitwidth)
_verify_narrowing = _cast_verifier(lambda source, target: source.bitwidth > target.bitwidth)
_verify_index_cast = _cast_verifier(lambda source, target: (source == IndexType()) != (target == IndexType()))


@op_definition
class IndexCastUIOp(IRDLOperation):
    """A cast to or from `index` that extends with zeroes."""

    name = "arith.index_castui"
    input = operand_def(signlessIntegerLike)
    nonNeg = opt_prop_def(UnitAttr)
    result = result_def(signlessIntegerLike)
    traits = traits_def(Pure())
    assembly_format = f"$input (`nneg` $nonNeg^)? {_CAST_TYPES}"

    def __init__(self, input: SSAValue | Operation, target_type: Attribute) -> None:
        super().__init__(operands=[input], result_types=[target_type])

    def verify_(self) -> None:
        _verify_index_cast(self)


@op_definition
class RemFOp(arith.FloatingPointLikeBinaryOperation):
    """The remainder of a division that rounds toward zero."""

    name = "arith.remf"
    traits = traits_def(Pure())


@op_definition
class MaximumNumFOp(arith.FloatingPointLikeBinaryOperation):
    """The larger operand, where +0 is larger than -0 and a NaN gives way to a number."""

    name = "arith.maximumnumf"
    traits = traits_def(Pure())


@op_definition
class MinimumNumFOp(arith.FloatingPointLikeBinaryOperation):
    """The smaller operand, where -0 is smaller than +0 and a NaN gives way to a number."""

    name = "arith.minimumnumf"
    traits = traits_def(Pure())


@op_definition
class FlushDenormalsOp(IRDLOperation):
    """Turns a subnormal number into the zero of its sign."""

    name = "arith.flush_denormals"
    T: ClassVar = VarConstraint("T", floatingPointLike)
    operand = operand_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FAST_MATH)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = f"$operand {FAST_MATH_SYNTAX} attr-dict `:` type($result)"

    def __init__(self, operand: SSAValue) -> None:
        super().__init__(operands=[operand], result_types=[operand.type])


@op_definition
class SubUIExtendedOp(IRDLOperation):
    """An unsigned difference, and whether it wrapped."""

    name = "arith.subui_extended"
    T: ClassVar = VarConstraint("T", signlessIntegerLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    diff = result_def(T)
    borrow = result_def(boolLike)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($diff) `,` type($borrow)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs], result_types=[lhs.type, booleans_like(lhs.type)])


class _FloatCastOperation(IRDLOperation):
    fastmath = opt_prop_def(FastMathFlagsAttr)
    result = result_def(floatingPointLike)
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    custom_directives = (RoundingMode,)

    def verify_(self) -> None:
        _verify_any_cast(self)


@op_definition
class ConvertFOp(_FloatCastOperation):
    """A cast between float types of one width."""

    name = "arith.convertf"
    input = operand_def(floatingPointLike)
    roundingmode = opt_prop_def(ROUNDING_MODE)
    assembly_format = f"$input {ROUNDING_SYNTAX} {_CAST_TYPES}"

    def __init__(self, input: SSAValue, target_type: Attribute) -> None:
        super().__init__(operands=[input], result_types=[target_type])


@op_definition
class ScalingExtFOp(_FloatCastOperation):
    """Widens `input` and multiplies it by `scale`."""

    name = "arith.scaling_extf"
    input = operand_def(floatingPointLike)
    scale = operand_def(floatingPointLike)
    assembly_format = f"$input `,` $scale {FAST_MATH_SYNTAX} {_SCALING_TYPES}"

    def __init__(self, input: SSAValue, scale: SSAValue, target_type: Attribute) -> None:
        super().__init__(operands=[input, scale], result_types=[target_type])


@op_definition
class ScalingTruncFOp(_FloatCastOperation):
    """Divides `input` by `scale` and narrows it."""

    name = "arith.scaling_truncf"
    input = operand_def(floatingPointLike)
    scale = operand_def(floatingPointLike)
    roundingmode = opt_prop_def(ROUNDING_MODE)
    assembly_format = f"$input `,` $scale {ROUNDING_SYNTAX} {_SCALING_TYPES}"

    def __init__(self, input: SSAValue, scale: SSAValue, target_type: Attribute) -> None:
        super().__init__(operands=[input, scale], result_types=[target_type])


extend(arith.Arith, IndexCastUIOp, RemFOp, MaximumNumFOp, MinimumNumFOp, FlushDenormalsOp, SubUIExtendedOp)
extend(arith.Arith, ConvertFOp, ScalingExtFOp, ScalingTruncFOp)


def _amend_flags() -> None:
    rounding = {"roundingmode": optional_property(ROUNDING_MODE)}
    fast_math = {"fastmath": optional_property(FastMathFlagsAttr)}
    for op_type in (arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp):
        syntax = f"$lhs `,` $rhs {ROUNDING_SYNTAX} attr-dict `:` type($result)"
        amend(op_type, properties=rounding, syntax=syntax, directives=[RoundingMode])
    for op_type in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp):
        syntax = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"
        amend(op_type, hints={"isExact": optional_property(UnitAttr)}, syntax=syntax)
    for op_type in (arith.ExtUIOp, arith.UIToFPOp):
        syntax = f"$input (`nneg` $nonNeg^)? {_CAST_TYPES}"
        amend(op_type, hints={"nonNeg": optional_property(UnitAttr)}, syntax=syntax)
    amend(arith.ExtFOp, hints=fast_math, syntax=f"$input {FAST_MATH_SYNTAX} {_CAST_TYPES}")
    syntax = f"$input {ROUNDING_SYNTAX} {_CAST_TYPES}"
    amend(arith.TruncFOp, properties=rounding, hints=fast_math, syntax=syntax, directives=[RoundingMode])
    overflow = {"overflowFlags": optional_property(IntegerOverflowAttr, IntegerOverflowAttr("none"))}
    amend(arith.TruncIOp, hints=overflow, syntax=f"$input (`overflow` `` $overflowFlags^)? {_CAST_TYPES}")
    arith.ExtSIOp.traits.add_trait(Pure())


def _amend_casts() -> None:
    for op_type, source, target, verifier in (
        (arith.ExtSIOp, _INTEGERS, _INTEGERS, _verify_widening),
        (arith.ExtUIOp, _INTEGERS, _INTEGERS, _verify_widening),
        (arith.TruncIOp, _INTEGERS, _INTEGERS, _verify_narrowing),
        (arith.IndexCastOp, signlessIntegerLike, signlessIntegerLike, _verify_index_cast),
        (arith.FPToSIOp, floatingPointLike, _INTEGERS, _verify_any_cast),
        (arith.FPToUIOp, floatingPointLike, _INTEGERS, _verify_any_cast),
        (arith.SIToFPOp, _INTEGERS, floatingPointLike, _verify_any_cast),
        (arith.UIToFPOp, _INTEGERS, floatingPointLike, _verify_any_cast),
    ):
        amend(op_type, types={"input": source, "result": target}, verifier=verifier)
    stricter_check(arith.ExtFOp)(_verify_widening)
    stricter_check(arith.TruncFOp)(_verify_narrowing)


def _amend_comparison(op_type: type[arith.CmpiOp | arith.CmpfOp], predicates: list[str]) -> None:
    stock_init = op_type.__init__
    predicate_attrs = {name: IntegerAttr(number, i64) for number, name in enumerate(predicates)}

    def verify_comparison(op: arith.CmpiOp | arith.CmpfOp) -> None:
        if not 0 <= op.predicate.value.data < len(predicates):
            raise VerifyException(f"has the unknown predicate {op.predicate.value.data}")
        if op.lhs.type != op.rhs.type or op.result.type != booleans_like(op.lhs.type):
            raise VerifyException("requires operands of one type, and a result of i1 in their shape")

    amend(op_type, types={"result": boolLike}, verifier=verify_comparison)
    generic_when(has_attributes, op_type)

    @method_of(op_type)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        stock_init(self, *arguments, **keywords)
        self.result._type = booleans_like(self.lhs.type)

    @classmethod_of(op_type)
    def parse(cls: type[IRDLOperation], parser: Parser) -> Operation:
        start, predicate = parser.pos, parser.parse_identifier_or_str_literal()
        if predicate not in predicates:
            parser.raise_error(f"expected one of the predicates {', '.join(predicates)}", start)
        entries: dict[str, Attribute] = {"predicate": predicate_attrs[predicate]}
        parser.parse_punctuation(",")
        unresolved = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        if cls is arith.CmpfOp:
            entries |= parse_fast_math(parser)
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        compared = parser.parse_type()
        operands = parser.resolve_operands(unresolved, [compared, compared], start)
        return cls.create(operands=operands, result_types=[booleans_like(compared)], **split_attributes(cls, entries))

    @method_of(op_type)
    def print(self: arith.CmpiOp | arith.CmpfOp, printer: Printer) -> None:
        printer.print_string(f" {predicates[self.predicate.value.data]}, ")
        printer.print_list(self.operands, printer.print_operand)
        if isinstance(self, arith.CmpfOp):
            print_fast_math(printer, self.fastmath)
        print_attributes(printer, self, ("predicate", "fastmath"))
        printer.print_string(" : ")
        printer.print_attribute(self.lhs.type)


def _amend_select() -> None:
    def verify_select(op: arith.SelectOp) -> None:
        if op.cond.type not in (i1, booleans_like(op.result.type)):
            raise VerifyException(f"expected a condition of i1 or of the result's shape, but got {op.cond.type}")

    def parse(cls: type[IRDLOperation], parser: Parser) -> Operation:
        start = parser.pos
        unresolved = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition, chosen = i1, parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, chosen = chosen, parser.parse_type()
        operands = parser.resolve_operands(unresolved, [condition, chosen, chosen], start)
        return cls.create(operands=operands, result_types=[chosen], attributes=attributes)

    def print(self: arith.SelectOp, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        shown = self.result_types if self.cond.type == i1 else (self.cond.type, self.result.type)
        printer.print_list(shown, printer.print_attribute)

    amend(arith.SelectOp, types={"cond": boolLike}, parse=parse, print=print, verifier=verify_select)


_amend_flags()
_amend_casts()
_amend_comparison(arith.CmpiOp, arith.CMPI_COMPARISON_OPERATIONS)
_amend_comparison(arith.CmpfOp, arith.CMPF_COMPARISON_OPERATIONS)
_amend_select()
