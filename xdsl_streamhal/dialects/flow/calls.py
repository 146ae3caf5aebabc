"""External functions on tensors, which are scheduled like dispatches."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    FlatSymbolRefAttrConstr,
    SymbolRefAttr,
)
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
)

from xdsl_streamhal.dialects.common.arguments import Tied, symbol_ref, tie_array
from xdsl_streamhal.dialects.common.constraints import (
    DICTIONARIES,
    INTEGERS,
)
from xdsl_streamhal.dialects.common.functions import FunctionOp
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.shapes import (
    SHAPED_SIGNATURE,
    MaybeShaped,
    MaybeShapedResult,
    ShapedCall,
    shaped_operands,
    shaped_results,
)
from xdsl_streamhal.dialects.common.ties import SizedFunctionType
from xdsl_streamhal.upstream.core.symbols import find_symbol


@op_definition
class FuncOp(FunctionOp):
    """Declares a function on tensors that the runtime supplies."""

    name = "flow.func"

    tied_operands = opt_prop_def(INTEGERS)


@op_definition
class CallOp(ShapedCall):
    """Calls a `flow.func`."""

    name = "flow.call"

    callee = prop_def(FlatSymbolRefAttrConstr)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)

    custom_directives = (SizedFunctionType,)
    assembly_format = f"$callee `(` $arguments `)` attr-dict `:` {SHAPED_SIGNATURE}"

    def __init__(
        self, callee: str | SymbolRefAttr, arguments: Sequence[MaybeShaped], results: Sequence[MaybeShapedResult | Tied]
    ) -> None:
        types, result_dims = shaped_results(results, arguments)
        super().__init__(
            operands=[*shaped_operands(arguments), result_dims],
            result_types=[types],
            properties={"callee": symbol_ref(callee), "tied_operands": tie_array(results)},
        )

    def verify_(self) -> None:
        self.require_signature()
        function = find_symbol(self, self.callee)
        self.require(isinstance(function, FuncOp), f"{self.callee} is not a flow.func")
        assert isinstance(function, FuncOp)
        self.require_types("arguments", self.arguments.types, function.function_type.inputs)
        self.require_types("results", self.result_types, function.function_type.outputs)
