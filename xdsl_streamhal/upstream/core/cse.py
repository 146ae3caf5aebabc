"""Keeps xDSL's `cse` from merging ops that compute different values."""

from xdsl.ir import Attribute, Operation
from xdsl.transforms.common_subexpression_elimination import CSEDriver, OperationInfo

from xdsl_streamhal.upstream.patching import method_of

_stock_simplify_operation = CSEDriver._simplify_operation
_stock_are_equal = OperationInfo.__eq__


@method_of(CSEDriver)
def _simplify_operation(self: CSEDriver, op: Operation) -> None:
    """Under a mask, an op computes something else than an equal one outside."""
    if (parent := op.parent_op()) is None or parent.name != "vector.mask":
        _stock_simplify_operation(self, op)


@method_of(OperationInfo)
def __eq__(self: OperationInfo, other: OperationInfo) -> bool:
    """In regions xDSL overlooks result types, which are all that tells a cast to f16 from one to bf16."""
    return _stock_are_equal(self, other) and (not self.op.regions or _types_in(self.op) == _types_in(other.op))


def _types_in(op: Operation) -> list[Attribute]:
    return [result.type for each in op.walk() for result in each.results]
