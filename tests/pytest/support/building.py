"""Compares ops that constructors build with the ops of a text that IREE accepts."""

import shutil

from support.mlir_text import as_iree_sees, printed
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal import parse
from xdsl_streamhal.dialects import util


def assert_same_module(built, text):
    built.verify()
    expected = parse(text)
    for op in (*built.walk(), *expected.walk()):
        for value in (*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args)):
            value.name_hint = None
    assert printed(built) == printed(expected)
    if shutil.which("iree-opt"):
        ours, theirs = as_iree_sees([printed(built), text])
        assert ours == theirs != ""


def assert_builds(build, arguments, body):
    """`build` gets the arguments of a function, and must make the ops of `body`."""
    types = parse(f"util.func private @f({arguments})\n").body.block.first_op.function_type.inputs.data
    function = util.FuncOp("f", (types, ()), visibility="public")
    with ImplicitBuilder(function.body) as values:
        build(*values)
        util.ReturnOp()
    text = f"util.func public @f({arguments}) {{\n{body}\nutil.return\n}}"
    assert_same_module(ModuleOp([function]), text)
