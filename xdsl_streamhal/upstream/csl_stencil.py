"""`csl_stencil.apply`: reading one without results, and failing at its own line with the cause."""

from typing import Any

from xdsl.dialects.csl_stencil import ApplyOp
from xdsl.parser import Parser

from xdsl_streamhal.upstream.failures import blame
from xdsl_streamhal.upstream.patching import STRICTER_CHECKS, classmethod_of, method_of

_stock_verify = ApplyOp.verify_
_stock_get_rank = ApplyOp.get_rank
_stock_parse = vars(ApplyOp)["parse"].__func__


@classmethod_of(ApplyOp)
def parse(cls: type[ApplyOp], parser: Parser) -> ApplyOp:
    """xDSL prints a prefetch with `-> ()`, and cannot read that."""

    def build(result_types: list[Any], **parts: Any) -> ApplyOp:
        return cls.build(result_types=[result_types[0] or []], **parts)

    return _stock_parse(build, parser)


@method_of(ApplyOp)
def verify_(self: ApplyOp) -> None:
    """xDSL verifies the apply from within each access, and words most faults as a mismatch of block arguments."""
    try:
        try:
            _stock_verify(self)
        except Exception:
            if check := STRICTER_CHECKS.get(ApplyOp):
                check(self)
            raise
    except Exception as error:
        blame(self, error)
        raise


@method_of(ApplyOp)
def get_rank(self: ApplyOp) -> int:
    """xDSL cannot tell the rank of a bufferized apply that has no `bounds`."""
    try:
        return _stock_get_rank(self)
    except ValueError:
        return len(self.topo.as_tuple())
