import pytest
from support.mlir_text import iree_opt
from xdsl.dialects.builtin import StringAttr

from xdsl_streamhal.dialects import hal, stream, util
from xdsl_streamhal.upstream.core.symbols import find_symbol


@pytest.mark.parametrize(
    "type", ["i1", "i4", "i32", "si8", "ui64", "f16", "bf16", "f64", "f8E5M2", "f8E4M3FNUZ", "complex<f32>"]
)
def test_element_type_codes_are_those_of_iree(type, read):
    source = f"util.func @code() -> i32 {{ %0 = hal.element_type<{type}> : i32 util.return %0 : i32 }}"
    (op,) = (op for op in read(source).walk() if isinstance(op, hal.ElementTypeOp))
    (lowered,) = iree_opt([source], "--iree-hal-inline-conversion")
    assert f"arith.constant {hal.element_type_code(op.type)} : i32" in lowered


def test_a_dispatch_tells_its_ties_and_ranges(read):
    module = read("""
      util.func @f(%x: i32, %a: !stream.resource<*>, %b: !stream.resource<*>, %at: index, %end: index, %n: index, %size: index) {
        %new, %same = stream.async.dispatch @e::@k[%n](%x, %a[%at to %end for %n], %b[%n to %end for %at])
          : (i32, !stream.resource<*>{%size}, !stream.resource<*>{%end}) -> (!stream.resource<*>{%n}, %b{%end})
        util.return
      }""")
    (op,) = (op for op in module.walk() if isinstance(op, stream.AsyncDispatchOp))
    _, a, b, at, end, n, size = op.parent.args
    assert [op.tied_operand(0), op.tied_operand(1)] == [None, b]
    assert op.access_ranges() == [
        (stream.Access.READ, a, size, at, end, n),
        (stream.Access.READ | stream.Access.WRITE, b, end, n, end, at),
        (stream.Access.WRITE, op.results[0], n, None, n, n),
    ]


def test_symbol_lookup_follows_changes_to_the_module(read):
    module = read("util.func private @first() util.func private @second() util.func private @last()")
    first, second, last = module.ops
    assert find_symbol(first, "second") is second
    second.sym_name = StringAttr("renamed")
    assert find_symbol(first, "second") is None
    assert find_symbol(first, "renamed") is second
    replacement = util.FuncOp("renamed", ([], []))
    module.body.block.insert_op_before(replacement, last)
    second.detach()
    assert find_symbol(first, "renamed") is replacement
    replacement.detach()
    assert find_symbol(first, "renamed") is None
