"""The parser, the verifier and the printer do their work once for ops that look alike. xDSL's own do it for each."""

import io
import random

import pytest
from xdsl.parser import Parser
from xdsl.printer import Printer

import xdsl_streamhal as sh
from xdsl_streamhal.diagnostics import IRError, place_of
from xdsl_streamhal.pipelines import new_context, printed

RESOURCE = "!stream.resource<*>"
HEAD = f"""util.func private @g({RESOURCE}, {RESOURCE}) -> {RESOURCE}
util.func private @h() -> (index, index)
util.func @f(%a: index, %b: index, %m: !util.buffer, %r: {RESOURCE}, %s: {RESOURCE}, %n: i32) {{
%p:2 = util.call @h() : () -> (index, index)
"""
LINES = [
    "{new} = arith.addi {index}, {index} : index",
    "{new} = arith.addi {index}, {index}\n overflow<nsw> : index",
    '{new} = "arith.muli"({index}, {index}) : (index, index) -> index',
    "{new} = util.buffer.size %m : !util.buffer",
    "{new} = util.buffer.size %m : !util.buffer\n attributes {{note}}",
    '{new} = util.buffer.size %m : !util.buffer attributes {{note = "{index} {{0}}"}}',
    '{new} = util.buffer.size %m : !util.buffer loc("model.py":{number}:1)',
    "{new} = util.buffer.size %m : !util.buffer // {index}",
    "{new} = arith.constant {number} : index",
    "{new} = util.buffer.subspan %m[{index}] : !util.buffer{{{index}}} -> !util.buffer{{{index}}}",
    f"{{new}} = util.call @g(%r, %s) : ({RESOURCE}, {RESOURCE}) -> {{resource}}",
    'cf.assert %true, "{index}"',
]


def text_of(module, **options):
    Printer(text := io.StringIO(), **options).print_op(module)
    return text.getvalue()


@pytest.mark.parametrize("seed", range(5))
def test_lines_that_nearly_repeat_read_and_print_as_with_xdsl(seed):
    draws = random.Random(seed)

    class Fields(dict):
        def __missing__(self, key):
            choices = {"index": ["%a", "%b", "%p#0", "%p#1", "%p"], "number": "12", "resource": ["%r", "%s"]}
            return draws.choice(choices[key])

    body = [draws.choice(LINES).format_map(Fields(new=f"%{number}")) for number in range(150)]
    text = "\n".join([HEAD, "%true = arith.constant true", *body, "util.return\n}"])
    ours, stock = sh.parse(text), Parser(new_context(), text).parse_module()
    assert text_of(ours, print_generic_format=True) == text_of(stock, print_generic_format=True)
    assert printed(ours).strip() == text_of(ours).strip()
    lines = text.split("\n")
    for op in list(ours.walk())[4:]:
        line = lines[place_of(op).line - 1]
        assert op.name in line
        assert ("model.py" in str(op.location)) == ("model.py" in line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%1 = arith.addi %a, %n : index", "type"),
        ("%1 = arith.addi %a, %nowhere : index", "undeclared"),
        ("%1 = arith.addi %a, %p#2 : index", "index"),
        ("%0 = arith.addi %a, %b : index", "already defined"),
        ("%1:2 = arith.addi %a, %b : index", "has 1 results"),
    ],
)
def test_a_line_that_repeats_a_sound_one_is_still_checked(line, message):
    with pytest.raises(IRError, match=rf":6:\d+: error: .*{message}"):
        sh.parse(f"{HEAD}%0 = arith.addi %a, %b : index\n{line}\nutil.return\n}}")


def test_the_symbols_of_ops_that_look_alike_are_each_checked():
    function = (
        '"util.func"() <{{function_type = () -> (), sym_name = "{}", sym_visibility = "{}"}}> ({{}}) : () -> ()\n'
    )
    with pytest.raises(IRError, match=r":2:\d+: error: .*secret"):
        sh.parse(function.format("f", "private") + function.format("g", "secret"))
