"""Elementwise ops as C++ expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation

from xdsl_streamhal.codegen.cuda.numbers import Number, number_of
from xdsl_streamhal.codegen.cuda.source import Refusal, operand

_SAME_IN_C = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma log log10
    log1p log2 round rsqrt sin sinh sqrt tan tanh trunc
"""
_FUNCTIONS = {
    **{f"math.{name}": name for name in _SAME_IN_C.split()},
    "math.absf": "fabs",
    "math.powf": "pow",
    "math.roundeven": "rint",
    "arith.remf": "fmod",
    "arith.maxnumf": "fmax",
    "arith.minnumf": "fmin",
    "arith.maximumnumf": "fmax",
    "arith.minimumnumf": "fmin",
    "vector.fma": "fma",
}
CALLED_NAMES = (*_FUNCTIONS.values(), *(f"{each}f" for each in _FUNCTIONS.values()), "isfinite", "isinf", "isnan")

# In the templates, a, b and c are the operands as signed numbers or floats, and x and y are them as unsigned.
_ON_FLOATS = {
    "arith.addf": "{a} + {b}",
    "arith.subf": "{a} - {b}",
    "arith.mulf": "{a} * {b}",
    "arith.divf": "{a} / {b}",
    "arith.negf": "-({a})",
    "arith.maximumf": "maximum({a}, {b})",
    "arith.minimumf": "minimum({a}, {b})",
    "math.clampf": "maximum(minimum({a}, {c}), {b})",
    "math.fpowi": "{wide}(pow(double({a}), double({b})))",
}
_ON_SIGN = {
    "arith.negf": "{0}.bits ^ 0x8000",
    "math.absf": "{0}.bits & 0x7fff",
    "math.copysign": "({0}.bits & 0x7fff) | ({1}.bits & 0x8000)",
}
_ON_INDICES = {"arith.addi": "{a} + {b}", "arith.subi": "{a} - {b}", "arith.muli": "{a} * {b}"}
_ON_NATURALS = {"arith.divui": "{a} / {b}", "arith.remui": "{a} % {b}"}
_ON_BITS = {"arith.andi": "{0} & {1}", "arith.ori": "{0} | {1}", "arith.xori": "{0} ^ {1}"}
_CHOICES = {
    "arith.select": "{0} ? {1} : {2}",
    "arith.maxsi": "{a} > {b} ? {0} : {1}",
    "arith.minsi": "{a} < {b} ? {0} : {1}",
    "arith.maxui": "{x} > {y} ? {0} : {1}",
    "arith.minui": "{x} < {y} ? {0} : {1}",
    "math.isnan": "isnan({a})",
    "math.isinf": "isinf({a})",
    "math.isfinite": "isfinite({a})",
}
_WRAPPED = {
    # Signed overflow is undefined in C++.
    "arith.addi": "{x} + {y}",
    "arith.subi": "{x} - {y}",
    "arith.muli": "{x} * {y}",
    "arith.divsi": "{a} / {b}",
    "arith.divui": "{x} / {y}",
    "arith.remsi": "{a} % {b}",
    "arith.remui": "{x} % {y}",
    "arith.floordivsi": "floor_divide<{wide}>({a}, {b})",
    "arith.ceildivsi": "ceil_divide<{wide}>({a}, {b})",
    "arith.ceildivui": "{x} / {y} + ({x} % {y} != 0)",
    "arith.shli": "{x} << {y}",
    "arith.shrui": "{x} >> {y}",
    "arith.shrsi": "{wide}({a}) >> {y}",
    "math.absi": "{a} < 0 ? 0 - {x} : {x}",
    "math.ctpop": "__popcll({x})",
    "math.ctlz": "__clzll({x}) - (64 - {bits})",
    "math.cttz": "{x} ? __ffsll({x}) - 1 : {bits}",
    "math.ipowi": "integer_power({a}, {b})",
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), "{a}"),
    **dict.fromkeys(("arith.extui", "arith.index_castui"), "{x}"),
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.convertf"), "{a}"),
}
_PAIRS = {
    "math.sincos": ("sin({a})", "cos({a})"),
    "arith.addui_extended": ("{x} + {y}", "({x} + {y} & {ones}) < {x}"),
    "arith.subui_extended": ("{x} - {y}", "{x} < {y}"),
    "arith.mului_extended": ("{x} * {y}", "{bits} < 64 ? u64({x}) * {y} >> {bits} % 64 : __umul64hi({x}, {y})"),
    "arith.mulsi_extended": ("{x} * {y}", "{bits} < 64 ? i64({a}) * {b} >> {bits} % 64 : __mul64hi({a}, {b})"),
}
_ORDERINGS = ("<", "<=", ">", ">=")
_INTEGER_PREDICATES = [
    *(f"{{a}} {each} {{b}}" for each in ("==", "!=", *_ORDERINGS)),
    *(f"{{x}} {each} {{y}}" for each in _ORDERINGS),
]
_FLOAT_PREDICATES = [
    "false",
    *(f"{{a}} {each} {{b}}" for each in ("==", ">", ">=", "<", "<=")),
    "{a} < {b} || {a} > {b}",
    "!isnan({a}) && !isnan({b})",
    "!({a} < {b} || {a} > {b})",
    *(f"!({{a}} {each} {{b}})" for each in ("<=", "<", ">=", ">")),
    "{a} != {b}",
    "isnan({a}) || isnan({b})",
    "true",
]

Expression = Callable[..., str]


def expressions_of(op: Operation, on_naturals: bool = False) -> list[Expression]:
    """For each result, what makes its expression from the operands. `on_naturals` says that none is negative."""
    operands = [number_of(each) for each in op.operand_types]
    templates = _templates(op, operands[0], [number_of(each) for each in op.result_types], on_naturals)
    return [_filled(each, operands) for each in templates]


def _filled(template: str, numbers: Sequence[Number]) -> Expression:
    def expression(*texts: str) -> str:
        operands = list(map(operand, texts))
        pairs = list(zip(numbers, operands, strict=True))
        signed = dict(zip("abc", (number.signed(each) for number, each in pairs), strict=False))
        unsigned = dict(zip("xy", (number.unsigned(each) for number, each in pairs), strict=False))
        first = numbers[0]
        ones = f"{(1 << first.bits) - 1:#x}u"
        return template.format(*operands, **signed, **unsigned, wide=first.wide, bits=first.bits, ones=ones)

    return expression


def _templates(op: Operation, source: Number, results: Sequence[Number], on_naturals: bool) -> list[str]:
    name, result = op.name, results[0]
    properties: Any = op.properties
    if "roundingmode" in properties and properties["roundingmode"].value.data:
        raise Refusal("only the rounding mode to_nearest_even is supported")
    if name in _PAIRS:
        return [each.wrap(template) for each, template in zip(results, _PAIRS[name], strict=True)]
    return [_template(name, source, result, on_naturals, properties, len(op.operands))]


def _template(name: str, source: Number, result: Number, on_naturals: bool, properties: Any, count: int) -> str:
    if name in ("arith.cmpi", "arith.cmpf"):
        return (_FLOAT_PREDICATES if source.is_float else _INTEGER_PREDICATES)[properties["predicate"].value.data]
    if result.is_half and (template := _half_template(name, source, result)):
        return template
    if name in _FUNCTIONS or name in _ON_FLOATS:
        operands = ", ".join(["{a}", "{b}", "{c}"][:count])
        template = _ON_FLOATS.get(name) or f"{_FUNCTIONS[name]}{'f' * (source.bits < 64)}({operands})"
        return result.wrap(template) if result.is_half else template
    if source.is_index and (template := _ON_INDICES.get(name) or (on_naturals and _ON_NATURALS.get(name))):
        return template
    if name in ("arith.sitofp", "arith.uitofp"):
        return result.wrap("{a}" if name == "arith.sitofp" else "{x}")
    if name in ("arith.fptosi", "arith.fptoui"):
        # As on the other targets, narrow integers are reached through 32 bits.
        through = f"u{result.bits}" if name == "arith.fptoui" and result.bits >= 32 else result.wide
        return f"{through}({{a}})" if through == result.name else result.wrap(f"{through}({{a}})")
    if name == "arith.bitcast":
        return f"bit_cast<{result.name}, {source.name}>({{0}})"
    if name in _WRAPPED:
        return result.wrap(_WRAPPED[name])
    if template := _ON_BITS.get(name) or _CHOICES.get(name):
        return template
    raise Refusal("it has no counterpart there")


def _half_template(name: str, source: Number, result: Number) -> str | None:
    """Where going through `float` would round twice, or change a NaN."""
    if name in _ON_SIGN:
        return f"{result.name}{{{{u16({_ON_SIGN[name]})}}}}"
    if name in ("math.fma", "vector.fma"):
        exact = "odd_fma({a}, {b}, {c})"
    elif name in ("arith.sitofp", "arith.uitofp"):
        integer = "{a}" if name == "arith.sitofp" else "{x}"
        exact = f"odd_double({'i64' if name == 'arith.sitofp' else 'u64'}({integer}))"
    elif name == "arith.truncf" and source.bits == 64:
        exact = "{a}"
    else:
        return None
    return result.wrap(f"odd_float({exact})")
