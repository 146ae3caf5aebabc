"""What a module declares of the memory at its edge: the storage for outputs, and the globals that are constants."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from xdsl_streamhal.analysis.resources.calls import callee_of, entry_arguments
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.analysis.resources.uses import views_of
from xdsl_streamhal.dialects import hal, hal_inline, stream, util

OUTPUT_ATTRIBUTE = "iree.abi.output"
"""On an argument, the number of the result that is stored in it."""
TENSOR_ATTRIBUTE = "iree.abi.encoding"
"""On a buffer argument, the tensor that it holds."""
STORAGE_ATTRIBUTE = "hal_inline.storage"
"""On an argument that the program consumed before it was lowered."""
CONSTANT_ATTRIBUTE = "hal_inline.constant"
"""On a global that was a constant resource before it was lowered."""
_REFLECTION, _DECLARATION = "iree.reflection", "iree.abi.declaration"


def attributes_of(argument: BlockArgument) -> Mapping[str, Attribute]:
    function = argument.block.parent_op() if argument.block.prev_block is None else None
    dictionaries = getattr(function and function.get_attr_or_prop("arg_attrs"), "data", ())
    return dictionaries[argument.index].data if argument.index < len(dictionaries) else {}


def users_through_calls(value: SSAValue, through: Callable[[OpResult], bool] | None = None) -> Iterator[Operation]:
    """The ops that use a value, also in the functions that it is passed to, and under the views that are picked."""
    values = [value]
    for each in values:
        for use in each.uses:
            yield (op := use.operation)
            arguments = entry_arguments(op) if callee_of(op) else None
            onward = [arguments[use.index]] if arguments else filter(through, views_of(use)) if through else ()
            values += [new for new in onward if new not in values]


def is_output_storage(argument: BlockArgument) -> bool:
    """IREE turns `iree.abi.output`, `hal.tensor.alias` and PyTorch's mutated inputs into imports that consume."""
    if not {OUTPUT_ATTRIBUTE, STORAGE_ATTRIBUTE}.isdisjoint(attributes_of(argument)):
        return True
    users = users_through_calls(argument, lambda view: isinstance(view.type, hal.BufferType | hal.BufferViewType))
    return any(map(_takes_as_storage, users)) or _is_reflected_output(argument)


def _takes_as_storage(op: Operation) -> bool:
    return isinstance(op, hal.TensorAliasOp) or (isinstance(op, stream.TensorImportOp) and op.consume is not None)


def declaration_of(function: Operation) -> str:
    """The signature that the function had in its source, as IREE records it. Empty if it has not."""
    reflection = function.attributes.get(_REFLECTION)
    declaration = reflection.data.get(_DECLARATION) if isinstance(reflection, DictionaryAttr) else None
    return declaration.data if isinstance(declaration, StringAttr) else ""


def set_declaration(function: Operation, declaration: str) -> None:
    function.attributes[_REFLECTION] = DictionaryAttr({_DECLARATION: StringAttr(declaration)})


def _is_reflected_output(argument: BlockArgument) -> bool:
    """Older dumps, and those that IREE has lowered itself, have only the source's declaration as text."""
    function = argument.block.parent_op()
    if function is None or not (declaration := declaration_of(function)):
        return False
    inputs = re.split(r"(?:\(|, )%", declaration.partition(") -> (")[0])[1:]
    declared = inputs[argument.index] if argument.index < len(inputs) else ""
    # IREE asserts the type of every view that it imports as a tensor, but not of one that it only aliases.
    is_imported = is_asserted(argument) or any(
        isinstance(op, stream.TensorImportOp | hal.TensorImportOp) for op in users_through_calls(argument)
    )
    return f"{OUTPUT_ATTRIBUTE} = " in declared or (": !hal.buffer_view" in declared and not is_imported)


def is_asserted(view: SSAValue) -> bool:
    return any(
        isinstance(op, hal.BufferViewAssertOp | hal_inline.BufferViewAssertOp) for op in users_through_calls(view)
    )


def holds_constant(variable: Operation, flow: MemoryFlow) -> bool:
    if not isinstance(variable, util.GlobalOp):
        return False
    if isinstance(variable.type, stream.ResourceType):
        is_declared = variable.type.lifetime is stream.Lifetime.CONSTANT
        return is_declared or (variable.initial_value is not None and not variable.is_mutable)
    is_literal = variable.initial_value is not None or variable.sym_name.data in flow.globals_of_constants
    return (is_literal and not variable.is_mutable) or CONSTANT_ATTRIBUTE in variable.attributes
