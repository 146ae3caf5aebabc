"""What the calls of the async and command phases share."""

from collections.abc import Sequence

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.functions import FunctionOp
from xdsl_streamhal.dialects.stream.base import StreamOp
from xdsl_streamhal.dialects.stream.types import ResourceType
from xdsl_streamhal.upstream.core.symbols import find_symbol


def require_callee(
    call: StreamOp, callee: SymbolRefAttr, kind: type[FunctionOp], argument_types: Sequence[Attribute]
) -> None:
    function = find_symbol(call, callee)
    if not isinstance(function, kind):
        raise VerifyException(f"'{call.name}' op {callee} is not a {kind.name}")
    signature = function.function_type
    for what, given, declared in (
        ("arguments", argument_types, signature.inputs.data),
        ("results", call.result_types, signature.outputs.data),
    ):
        call.require_count(what, given, len(declared))
        if not all(
            a.accepts(b) if isinstance(a, ResourceType) else a == b for a, b in zip(declared, given, strict=True)
        ):
            call.require_types(what, given, declared)
