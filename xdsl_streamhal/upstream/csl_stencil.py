"""Makes a faulty `csl_stencil.apply` fail at its own line, and with its cause.

xDSL verifies the apply from within each `csl_stencil.access`, and words any fault as a mismatch of block arguments.
"""

from xdsl.dialects.csl_stencil import ApplyOp

from xdsl_streamhal.upstream.failures import blame
from xdsl_streamhal.upstream.patching import STRICTER_CHECKS, method_of

_stock_verify = ApplyOp.verify_
_stock_get_rank = ApplyOp.get_rank


@method_of(ApplyOp)
def verify_(self: ApplyOp) -> None:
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
