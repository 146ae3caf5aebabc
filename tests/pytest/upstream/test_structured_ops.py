"""The form of every named op equals the `linalg.generic` that IREE makes of it."""

import pytest
from support.mlir_text import as_iree_sees, iree_opt, printed, read
from xdsl.dialects.linalg.ops import GenericOp

from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.upstream.linalg.scalars import ARITY
from xdsl_streamhal.upstream.linalg.table import NAMED_OPS


def tensor(rank, element):
    return f"tensor<{'?x' * rank}{element}>"


def function(head, inputs, output, tail=None):
    names = ", ".join(f"%in{position}" for position in range(len(inputs)))
    arguments = "".join(f"%in{position}: {type}, " for position, type in enumerate(inputs))
    op = f"linalg.{head} ins({names} : {', '.join(inputs)}) outs(%out : {output}) {tail or f'-> {output}'}"
    return f"func.func @f({arguments}%out: {output}) -> {output} {{\n%0 = {op}\nreturn %0 : {output}\n}}"


def named(name, source, target):
    row = NAMED_OPS[name]
    *ranks, output_rank = (len(indices.split()) for indices in row.indices.split(","))
    inputs = [tensor(rank, source) if rank else "i32" for rank in ranks]
    if "strides" in row.properties:
        count = row.window_count
        name += f" {{strides = dense<{[2, 3, 4][:count]}> : tensor<{count}xi64>, dilations = dense<{[5, 6, 7][:count]}> : tensor<{count}xi64>}}"
    return function(name, inputs, tensor(output_rank, target))


def elementwise(kind):
    element = "i32" if "unsigned" in kind else "f32"
    inputs = [tensor(2, "i1" if kind == "select" and not position else element) for position in range(ARITY[kind])]
    return function(f"elementwise <{kind}>", inputs, tensor(2, element))


INDEXED = [name for name, row in NAMED_OPS.items() if row.loops and name != "fill_rng_2d"]
CASES = [
    *(named(name, "i8", "i32") for name in INDEXED),
    *(named(name, "f16", "f32") for name in INDEXED if "unsigned" not in name),
    *(named("matmul", *types) for types in [("i1", "i1"), ("f64", "i8"), ("i64", "i8"), ("complex<f32>",) * 2]),
    *map(elementwise, ARITY),
    function("fill", ["f32"], tensor(3, "f32")),
    function("copy", [tensor(2, "f64")], tensor(2, "f16")),
    function("matmul {cast = #linalg.type_fn<cast_unsigned>}", [tensor(2, "i8")] * 2, tensor(2, "f32")),
    function("transpose", [tensor(3, "f32")], tensor(3, "f32"), "permutation = [2, 0, 1]"),
    function("broadcast", [tensor(1, "f32")], tensor(3, "f32"), "dimensions = [0, 2]"),
    function("reduce { arith.subf }", [tensor(3, "f32")], tensor(1, "f32"), "dimensions = [0, 2]"),
    function("map { arith.subf }", [tensor(2, "f32")] * 2, tensor(2, "f32"), " "),
]
RANDOM_FILL = function("fill_rng_2d", ["f64", "f64", "i32"], tensor(2, "f32"))


def structured_op(text):
    return next(op for op in read(text).walk() if structured_form(op))


def summary(op):
    form = structured_form(op)

    def expression(value):
        if value in form.body.args:
            return value.index
        return (
            value.owner.name,
            value.owner.properties.get("value"),
            value.type,
            [*map(expression, value.owner.operands)],
        )

    body = [*map(expression, form.body.last_op.operands)]
    return len(form.inputs), len(form.outputs), form.indexing_maps, form.is_reduction, body


def test_forms_equal_irees_generalization():
    for text, generalized in zip(CASES, iree_opt(CASES, "--linalg-generalize-named-ops"), strict=True):
        expected = structured_op(generalized)
        assert isinstance(expected, GenericOp), text
        assert summary(structured_op(text)) == summary(expected), text


@pytest.mark.parametrize("generic", [False, True])
def test_iree_sees_the_same_op_and_body(generic):
    originals = as_iree_sees([*CASES, RANDOM_FILL])
    assert all(originals)
    assert as_iree_sees([printed(read(text), generic) for text in [*CASES, RANDOM_FILL]]) == originals


def test_other_ops_have_no_form():
    module = read(function("softmax dimension(0)", [tensor(1, "f32")], tensor(1, "f32")))
    assert [op.name for op in module.walk() if structured_form(op)] == []
