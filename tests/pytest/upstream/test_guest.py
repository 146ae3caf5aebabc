"""Other xDSL code in the process behaves as without us. `tools/xdsl_tests.py` runs xDSL's own tests as well."""

import subprocess
from io import StringIO

import pytest
from support.mlir_text import context, in_fresh_process, printed, read
from xdsl.dialects import test
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser

from xdsl_streamhal import upstream
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.universe import UNIVERSE
from xdsl_streamhal.upstream.constants import dense_bytes
from xdsl_streamhal.upstream.registry import MENDED_DIALECTS

OTHER_CODE = """
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import Builtin

def attempt(text):
    try:
        return reprint(text)
    except Exception as error:
        return [repr(type(error)), str(error), *getattr(error, "__notes__", ())]

result = [*map(attempt, argument), Builtin.get_interface(OpAsmDialectInterface).lookup("w")]
"""
OTHER_IR = [
    '"test.op"() {a = dense_resource<w> : tensor<1xi8>} : () -> ()\n{-# dialect_resources: {builtin: {w: "0x0100000007"}} #-}',
    '"test.op"() ({' * 70 + '"test.termop"() : () -> ()' + '"test.termop"() : () -> () }) : () -> ()' * 70,
    '"test.op"() {a = i20000000} : () -> ()',
    '"test.op"() {a = dense<[1, 2, 3]> : tensor<2xi8>} : () -> ()',
    '"test.op"() {a = dense<true> : tensor<2xi8>} : () -> ()',
    '%a_1_2 = "test.op"() : () -> i32\n"math.trunc"(%a_1_2) : (i32) -> i32 loc("a.py":1:2)',
    '"test.op"(%missing) : (i32) -> ()',
]


def test_xdsls_own_parser_gives_the_same_results_and_errors():
    load = "from xdsl_streamhal import pipelines\npipelines.new_context().get_dialect('stream')\n"
    assert in_fresh_process(load + OTHER_CODE, OTHER_IR) == in_fresh_process(OTHER_CODE, OTHER_IR)


def test_the_command_leaves_pythons_library_alone():
    script = """
import dataclasses, platform
before = [dict(vars(module)) for module in (dataclasses, platform)]
from xdsl_streamhal.cli import process
process.tune("run")
result = before == [vars(module) for module in (dataclasses, platform)]
"""
    assert in_fresh_process(script, None)


def test_every_deferred_definition_and_format_is_valid():
    upstream.mend(*MENDED_DIALECTS)
    dialects = map(new_context().get_dialect, (*UNIVERSE.all_dialects, *MENDED_DIALECTS))
    definitions = [
        op.get_irdl_definition() for each in dialects for op in each.operations if issubclass(op, IRDLOperation)
    ]
    programs = [FormatProgram.from_str(each.assembly_format, each) for each in definitions if each.assembly_format]
    assert len(programs) > 200


def test_names_that_end_like_counters_do_not_clash():
    op = test.TestOp(result_types=[i32] * 3)
    for result, hint in zip(op.results, ("a", "a", "a_1_2"), strict=True):
        result.name_hint = hint
    upstream.IreePrinter(text := StringIO()).print_op(ModuleOp([op]))
    assert "%a, %a_1, %a_2 =" in text.getvalue()
    assert "%a, %a_1, %a_2 =" in str(read('%a, %a_1, %a_1_2 = "test.op"() : () -> (i32, i32, i32)'))


@pytest.mark.parametrize("names", [("ours", "stock"), ("stock", "ours")])
def test_blobs_from_both_parsers_stay_apart(names):
    def text(name, byte):
        return f'module attributes {{test.value = dense_resource<{name}> : tensor<1xi8>}} {{}}\n{{-# dialect_resources: {{builtin: {{{name}: "0x01000000{byte}"}}}} #-}}'

    stock = Parser(context(), text(f"{names[0]}_first", "01")).parse_module().attributes["test.value"]
    values = {"stock": stock, "ours": read(text(stock.resource_handle.data, "02")).attributes["test.value"]}
    again = read(printed(ModuleOp([], {f"test.{name}": values[name] for name in names}))).attributes
    assert [bytes(dense_bytes(again[f"test.{name}"])) for name in ("stock", "ours")] == [b"\1", b"\2"]


@pytest.mark.parametrize(
    ("first_line", "flags"), [("util.global private @g : i32", []), ("", ["-p", "fuse-regions"])], ids=["op", "pass"]
)
def test_xdsl_opt_names_the_line_where_its_work_concerns_us(first_line, flags):
    text = f"{first_line}\nfunc.func @f() {{\nfunc.call @missing() : () -> ()\nreturn\n}}"
    done = subprocess.run(["xdsl-opt", *flags], input=text, text=True, capture_output=True)
    assert "stdin:3:1: error:" in done.stderr
