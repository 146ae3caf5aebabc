"""Affine expressions that multiply or divide by a symbol, and products that stay as they were written."""

from collections.abc import Callable

from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.mlir_lexer import MLIRToken

from xdsl_streamhal.upstream.patching import method_of

_stock_create_binop = AffineParser._create_binop_expr
_stock_parse_primary = AffineParser._parse_primary


def _accept_symbols(operator: str, kind: AffineBinaryOpKind) -> None:
    stock = getattr(AffineExpr, operator)

    def combine(self: AffineExpr, other: AffineExpr | int) -> AffineExpr:
        try:
            return stock(self, other)
        except NotImplementedError:
            if isinstance(other, int) or (other.used_dims() and (kind != AffineBinaryOpKind.Mul or self.used_dims())):
                raise
            return AffineBinaryOpExpr(kind, self, other)

    setattr(AffineExpr, operator, combine)


_accept_symbols("__mul__", AffineBinaryOpKind.Mul)
_accept_symbols("__floordiv__", AffineBinaryOpKind.FloorDiv)
_accept_symbols("ceil_div", AffineBinaryOpKind.CeilDiv)
_accept_symbols("__mod__", AffineBinaryOpKind.Mod)


def _product(lhs: AffineExpr, rhs: AffineExpr) -> AffineExpr:
    """xDSL multiplies sums out, which MLIR then reads as another map."""
    if isinstance(lhs, AffineConstantExpr):
        lhs, rhs = rhs, lhs
    if isinstance(lhs, AffineBinaryOpExpr) and lhs.kind == AffineBinaryOpKind.Add and not rhs.used_dims():
        return AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, rhs)
    return lhs * rhs


@method_of(AffineParser)
def _create_binop_expr(self: AffineParser, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
    try:
        if binop.text == "*":
            return _product(lhs, rhs)
        if binop.text == "-":
            return lhs + _product(rhs, AffineConstantExpr(-1))
        return _stock_create_binop(self, lhs, rhs, binop)
    except NotImplementedError:
        raise ParseError(binop.span, f"non-affine expression: '{binop.text}' needs a constant or a symbol") from None
    except ZeroDivisionError:
        raise ParseError(binop.span, "division by zero in an affine expression") from None


@method_of(AffineParser)
def _parse_primary(self: AffineParser, parse_optional_bare_id: Callable[[], AffineExpr | None]) -> AffineExpr:
    if self.parse_optional_punctuation("-"):
        return _product(self._parse_primary(parse_optional_bare_id), AffineConstantExpr(-1))
    return _stock_parse_primary(self, parse_optional_bare_id)
