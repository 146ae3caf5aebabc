"""Positions, errors, scale, and mends that come in the middle of a parse."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mlir_text import context, in_fresh_process, printed, read
from xdsl.dialects import arith, test
from xdsl.ir import Block
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from xdsl_streamhal import upstream
from xdsl_streamhal.diagnostics import IRError, PassError, error_at, place_of
from xdsl_streamhal.pipelines import transform
from xdsl_streamhal.upstream.dominance import dominator_tree
from xdsl_streamhal.upstream.parser.lexer import IreeLexer

PROGRAM = """func.func @f(%a: i32, %t: tensor<2xf32>) -> i32 {
  %0 = arith.addi %a, %a : i32 loc("other.py":7:7)
  %1 = arith.constant dense<[1.0, 0x7FC00000]> : tensor<2xf32>
  %2 = linalg.map { arith.addf } ins(%t, %1 : tensor<2xf32>, tensor<2xf32>) outs(%t : tensor<2xf32>)
  %3 = scf.for %i = %a to %a step %a iter_args(%x = %0) -> (i32) : i32 { scf.yield %x : i32 }
  return %3 : i32
}"""


def find(module, name):
    return next(op for op in module.walk() if op.name == name)


def test_an_op_and_its_clone_know_their_place():
    module = upstream.parse_module(context(), PROGRAM, "a.mlir", line_offset=10)
    assert str(place_of(find(module, "arith.addi"))) == "a.mlir:12:8"
    assert str(place_of(find(module.clone(), "arith.addi"))) == "a.mlir:12:8"


class OnAdd(RewritePattern):
    def __init__(self, action):
        self.action = action

    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, arith.AddiOp):
            self.action(op, rewriter)


def rewrite(action):
    module = read(PROGRAM)
    PatternRewriteWalker(OnAdd(action)).rewrite_module(module)
    return module


def test_a_replacement_inherits_the_place():
    module = rewrite(lambda op, rewriter: rewriter.replace(op, arith.MuliOp(op.lhs, op.rhs)))
    assert str(place_of(find(module, "arith.muli"))) == "test.mlir:2:8"


def test_errors_in_patterns_end_with_their_diagnostic():
    def refuse(op, rewriter):
        raise PassError(error_at(op, "no"))

    with pytest.raises(PassError, match=r"test\.mlir:2:8: error: no") as ours:
        rewrite(refuse)
    assert not hasattr(ours.value, "__notes__")
    with pytest.raises(ZeroDivisionError) as foreign:
        rewrite(lambda op, rewriter: 1 / 0)
    assert upstream.failing_op(foreign.value).name == "arith.addi"
    assert foreign.value.__notes__[0].startswith("test.mlir:2:8: error:")


def test_a_pass_fails_at_the_op_that_its_pattern_matched():
    class Dividing(ModulePass):
        name = "dividing"

        def apply(self, ctx, op):
            PatternRewriteWalker(OnAdd(lambda op, rewriter: 1 / 0)).rewrite_module(op)

    with pytest.raises(PassError, match=r"test\.mlir:2:8: error: pass 'dividing' failed: ZeroDivisionError"):
        transform(read(PROGRAM), Dividing())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(PROGRAM)), st.integers(0, 12), st.text('%0a:,()[]<>{}"#@^-x? ', max_size=3))
def test_damaged_text_prints_again_or_fails_at_a_line(start, length, inserted):
    try:
        module = read(PROGRAM[:start] + inserted + PROGRAM[start + length :])
    except IRError as error:
        assert error.diagnostics[0].place.line >= 1
    else:
        assert printed(read(printed(module))) == printed(module)


def tokens(lexer_type, text):
    lexer, found = lexer_type(Input(text, "text")), []
    try:
        while (token := lexer.lex()).kind is not MLIRTokenKind.EOF:
            found.append((token.kind, token.text, token.span.start, token.span.end))
    except ParseError as error:
        found.append(error.msg)
    return found


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text('ax0e19._$-+>{}#%^!@"\\/ \n', max_size=12))
def test_the_lexer_agrees_with_xdsls(text):
    assert tokens(IreeLexer, text) == tokens(MLIRLexer, text)


def test_letters_beyond_ascii_stand_only_in_strings_and_comments():
    assert tokens(IreeLexer, '"é" // é') == tokens(MLIRLexer, '"é" // é')
    assert "U+00E9" in tokens(IreeLexer, "{é}")[-1]


def test_a_remembered_spelling_does_not_hide_a_longer_one():
    spellings = ["1 : i3", "1 : i32", "1", "[1]", "[1, [1]]", "tensor<1xi3>", "tensor<1xi32>", '["]"]', "-1 : i32"] * 2
    together = upstream.IreeParser(context(), f"[{' ' * 3000}{', '.join(spellings)}]").parse_attribute()
    assert list(together) == [Parser(context(), spelling).parse_attribute() for spelling in spellings]


@pytest.mark.parametrize("character", "\n\v\f")
def test_a_string_holds_no_line_break(character):
    assert tokens(IreeLexer, f'"a{character}"') == tokens(MLIRLexer, f'"a{character}"')


@pytest.mark.parametrize("op", ["math.trunc", "math.erfc"])
def test_a_type_that_fails_its_constraint_is_refused(op):
    with pytest.raises(IRError, match="operand 'operand' at position 0 does not verify"):
        read(f'func.func @f(%a: i32) {{\n"{op}"(%a) : (i32) -> i32\nreturn\n}}')


def test_a_long_chain_needs_no_recursion():
    chain = "".join(f"cf.br ^b{k}\n^b{k}: %v{k + 1} = arith.addi %v{k}, %v{k} : i32\n" for k in range(2000))
    assert printed(read(f"func.func @f(%v0: i32) {{\n{chain}return\n}}")).count("arith.addi") == 2000


def test_nesting_has_a_limit():
    def nested(depth):
        return "func.func @f(%c: i1) {\n" + "scf.if %c {\n" * (depth - 1) + "}" * (depth - 1) + "return }"

    assert printed(read(nested(64)).clone()).count("scf.if") == 63
    with pytest.raises(IRError, match=r"test\.mlir:65:11: error: regions are nested more than 64 deep"):
        read(nested(65))
    with pytest.raises(IRError, match=r"test\.mlir:1:\d+: error: .*nested too deeply"):
        read(f"#a = {'[' * 5000}")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=7, max_size=7))
def test_dominators_are_the_blocks_that_no_path_avoids(edges):
    blocks = [Block() for _ in edges]
    for block, targets in zip(blocks, edges, strict=True):
        block.add_op(test.TestTermOp.create(successors=[blocks[target] for target in targets]))

    def reachable(avoided):
        seen = {0} - {avoided}
        for _ in edges:
            seen |= {target for source in seen for target in edges[source]} - {avoided}
        return seen

    def subtree(block):
        return {blocks.index(block)}.union(*map(subtree, tree[block]))

    tree = dominator_tree(blocks[0])
    for number in reachable(None):
        assert subtree(blocks[number]) == reachable(None) - reachable(number)


def test_mends_may_come_in_the_middle_of_a_parse():
    script = """
from xdsl.dialects.test import Test
def load():
    from xdsl_streamhal.upstream import install
    install()
    return Test
factories = get_all_dialects() | {"test": load}
get_all_dialects = lambda: factories
result = reprint(argument)
"""
    text = """
module {
  func.func @f(%a: i32, %m: memref<2x2xf32>) {
    %0 = arith.constant dense_resource<w> : tensor<1xi8>
    linalg.copy ins(%m : memref<2x2xf32>) outs(%m : memref<2x2xf32>)
    "test.op"() : () -> () loc(#later)
    %1 = arith.index_castui %a : i32 to index
    linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(%m : memref<2x2xf32>) outs(%m : memref<2x2xf32>)
    %one = memref.alloc() alignment = 8 : memref<1x1xf32>
    linalg.conv_2d ins(%m, %m : memref<2x2xf32>, memref<2x2xf32>) outs(%one : memref<1x1xf32>)
    return
  }
} loc(#later)
#later = loc("a":1:1)
{-# dialect_resources: { builtin: { w: "0x0100000007" } } #-}
"""
    result = in_fresh_process(script, text)
    for expected in ("arith.index_castui", "cast_unsigned", "linalg.conv_2d", "alignment = 8", 'w: "0x0100000007"'):
        assert expected in result
