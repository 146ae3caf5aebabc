"""The analysis of resources knows an op by its traits, be it ours, xDSL's or a user's."""

import pytest
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def

from xdsl_streamhal import parse
from xdsl_streamhal.analysis.resources.aliases import Aliases, roots_of
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.analysis.resources.stock_ops import MISSING_TRAITS
from xdsl_streamhal.analysis.resources.uses import is_only_read
from xdsl_streamhal.dialects.common.effects import FieldEffect, Reads, Writes
from xdsl_streamhal.dialects.common.traits import CapturesOperands, Copies, SizedBy, TiedTo, Views
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.universe import UNIVERSE


@irdl_op_definition
class BlendOp(IRDLOperation):
    name = "toy.blend"
    source = operand_def()
    target = operand_def()
    traits = traits_def(Reads("source"), Writes("target"))


@irdl_op_definition
class WindowOp(IRDLOperation):
    name = "toy.window"
    source = operand_def()
    result = result_def()
    traits = traits_def(Views("source"))


@irdl_op_definition
class SilentOp(IRDLOperation):
    name = "toy.silent"
    source = operand_def()


def named_values(text):
    context = new_context()
    context.load_dialect(Dialect("toy", [BlendOp, WindowOp, SilentOp]))
    module = parse(text, context)
    blocks = [block for op in module.walk() for region in op.regions for block in region.blocks]
    values = [*(each for op in module.walk() for each in op.results), *(arg for block in blocks for arg in block.args)]
    return module, {each.name_hint: each for each in values}


def test_a_users_ops_are_followed_by_their_traits():
    module, values = named_values(
        """util.func @f(%read: !util.buffer, %viewed: !util.buffer, %unknown: !util.buffer) {
          %view = "toy.window"(%viewed) : (!util.buffer) -> !util.buffer
          "toy.blend"(%read, %view) : (!util.buffer, !util.buffer) -> ()
          "toy.silent"(%unknown) : (!util.buffer) -> ()
          util.return
        }"""
    )
    flow, aliases = MemoryFlow(module), Aliases(module)
    assert [flow.may_be_written(values[name]) for name in ("read", "viewed", "unknown")] == [False, True, True]
    assert aliases.may_alias(values["view"], values["viewed"])
    assert not aliases.may_alias(values["view"], values["read"])


@pytest.mark.parametrize(
    "body",
    [
        """%out = util.hoistable_conversion "a" inverts("b") (%inner = %b) : (!util.buffer) -> !util.buffer {
          util.return %inner : !util.buffer
        }""",
        """%list = util.list.construct [%b : !util.buffer] : !util.list<!util.buffer>
        %out = util.list.get %list[%n] : !util.list<!util.buffer>""",
        """cf.switch %x : i32, [default: ^end(%other : !util.buffer), 1: ^end(%b : !util.buffer)]
        ^end(%out: !util.buffer):""",
        """%out = scf.while (%before = %b) : (!util.buffer) -> !util.buffer {
          scf.condition(%c) %before : !util.buffer
        } do {
        ^bb0(%after: !util.buffer):
          scf.yield %other : !util.buffer
        }""",
    ],
)
def test_a_write_is_seen_through_whatever_hands_the_buffer_on(body):
    module, values = named_values(
        f"""util.func @f(%b: !util.buffer, %other: !util.buffer, %n: index, %x: i32, %c: i1) {{
          {body}
          util.buffer.store %x, %out[%n for %n] : i32 -> !util.buffer{{%n}}
          util.return
        }}"""
    )
    assert MemoryFlow(module).may_be_written(values["b"])
    assert Aliases(module).may_alias(values["b"], values["out"])


def test_aliases_of_resources():
    module, values = named_values(
        """util.func @f(%n: index, %x: i32) {
          %one = stream.async.splat %x : i32 -> RES
          %copy = stream.async.clone %one : RES -> RES
          %filled = stream.async.fill %x, %one[%n to %n for %n] : i32 -> %one as RES
          %out, %done = stream.async.execute with(%filled as %inner: RES) -> %filled{%n} {
            stream.yield %inner : RES
          } => !stream.timepoint
          %buffer, %storage = hal_inline.buffer.allocate alignment(%n) : !hal.buffer{%n} in !util.buffer
          util.return
        }""".replace("RES", "!stream.resource<*>{%n}")
    )
    aliases = Aliases(module)
    assert aliases.may_alias(values["one"], values["out"])
    assert not aliases.may_alias(values["copy"], values["out"])
    assert aliases.may_alias(values["buffer"], values["storage"])


def test_roots_of_memrefs():
    _, values = named_values(
        """func.func @f(%a: memref<4xf32>, %b: memref<4xf32>, %kept: memref<4xf32>, %c: i1, %i: index) {
          %own = memref.alloca() : memref<4xf32>
          %either = arith.select %c, %a, %own : memref<4xf32>
          %first, %second = scf.for %j = %i to %i step %i iter_args(%p = %either, %q = %b)
              -> (memref<4xf32>, memref<4xf32>) {
            scf.yield %p, %q : memref<4xf32>, memref<4xf32>
          }
          %cast = memref.cast %kept : memref<4xf32> to memref<?xf32>
          %v = vector.load %cast[%i] : memref<?xf32>, vector<2xf32>
          vector.store %v, %second[%i] : memref<4xf32>, vector<2xf32>
          return
        }"""
    )
    assert roots_of(values["first"]) == {(values["a"], "global"), (values["own"], "private")}
    assert [is_only_read(values[name]) for name in ("kept", "b")] == [True, False]


def test_traits_name_fields_that_their_ops_have():
    context = new_context()
    traits = {context.get_op(name): given for name, given in MISSING_TRAITS.items()}
    ops = [op for factory in UNIVERSE.all_dialects.values() for op in factory().operations]
    traits |= {op: op.traits for op in ops if "xdsl_streamhal" in op.__module__}
    for op, given in traits.items():
        for trait in given:
            if isinstance(trait, FieldEffect | Views | Copies | SizedBy | TiedTo | CapturesOperands):
                fields = trait.fields if isinstance(trait, FieldEffect) else vars(trait).values()
                assert all(field in (None, "results") or field in dir(op) for field in fields), op
