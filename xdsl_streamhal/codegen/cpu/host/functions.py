"""Which host functions become native code, and their translation as a whole."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.codegen.cpu.host import buffers, commands, control, scalars, state, views
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Context, Translator
from xdsl_streamhal.codegen.cpu.translation import Translation
from xdsl_streamhal.diagnostics import UnsupportedError, error_at
from xdsl_streamhal.dialects import util
from xdsl_streamhal.interpreter.signatures import function_type

_RULE_MODULES = (buffers, commands, control, scalars, state, views)
"""Importing them registers their rules."""

_NEED_IDENTITY = ("util.cmp.eq", "util.cmp.ne")
"""A buffer that has been in native code comes back as another object."""


def first_uncovered(function: Operation) -> Operation | None:
    """An op whose types or control flow native code lacks. It has sites for any other op that it has no rule for."""
    for op in function.walk():
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
        if not all(find_kind(value.type) for value in (*op.results, *arguments)) or op.name in _NEED_IDENTITY:
            return op
        if op.name.startswith("hal.interface."):
            return op
        if op is not function and (
            op.name not in control.TERMINATORS if op.next_op is None else op.regions and op.name not in RULES
        ):
            return op
    return None if function.regions[0].blocks else function


def translate_function(function: Operation, context: Context, is_startup: bool = False) -> Translation:
    type = function_type(function)
    assert type is not None
    varying = set[tuple[int, int, int]]()
    while True:
        count = len(varying)
        translator = Translator(context, is_startup, varying if context.needs_static_sizes else None)
        arguments = translator.arguments(function, type.inputs.data)
        results = control.run_region(translator, function.regions[0], arguments, type.outputs.data)
        if len(varying) == count:
            return translator.finish(results, type.outputs.data)


def translate_startup(module: ModuleOp, context: Context) -> Translation:
    """Gives the globals their first values, then runs the initializers in module order."""
    translator = Translator(context, is_startup=True)
    for op in module.ops:
        if isinstance(op, util.GlobalOp):
            state.store_initial_value(translator, op)
    for op in module.ops:
        if isinstance(op, util.InitializerOp):
            if uncovered := first_uncovered(op):
                raise UnsupportedError(error_at(uncovered, f"'{uncovered.name}' needs the interpreter"))
            control.run_region(translator, op.regions[0], [], ())
    return translator.finish([], [])
