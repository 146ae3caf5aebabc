"""Which host functions become native code, and their translation as a whole."""

from __future__ import annotations

from xdsl.ir import Operation

from xdsl_streamhal.codegen.cpu.host import buffers, commands, control, scalars, views
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Context, Translation, Translator
from xdsl_streamhal.interpreter.signatures import function_type

_RULE_MODULES = (buffers, commands, control, scalars, views)
"""Importing them registers their rules."""

_NEED_IDENTITY = ("util.cmp.eq", "util.cmp.ne")
"""A buffer that has been in native code comes back as another object."""


def is_covered(function: Operation) -> bool:
    """Whether native code has all types and all control flow of the function. It can call back for the other ops."""
    blocks = function.regions[0].blocks
    for op in function.walk():
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
        if not all(find_kind(value.type) for value in (*op.results, *arguments)) or op.name in _NEED_IDENTITY:
            return False
        if op is not function and (
            op.name not in control.TERMINATORS if op.next_op is None else op.regions and op.name not in RULES
        ):
            return False
    return bool(blocks)


def translate_function(function: Operation, context: Context) -> Translation:
    type = function_type(function)
    assert type is not None
    translator = Translator(context)
    arguments = translator.arguments(type.inputs.data)
    return translator.finish(
        control.run_region(translator, function.regions[0], arguments, type.outputs.data), type.outputs.data
    )
