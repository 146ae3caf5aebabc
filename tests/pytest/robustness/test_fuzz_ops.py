"""Each op alone, damaged in its custom or generic form, prints and reads back or is refused with its cause."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random

import pytest
from support.mlir_text import printed
from support.mutation import mutated, reshaped, rounds
from support.op_samples import ALL
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

import xdsl_streamhal as sh
from xdsl_streamhal import upstream
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.sources import Source

ROOT = Path(__file__).parents[3]
LEVELS = {
    "host": "check hal_inline io_parameters stream util",
    "tensors": "flow hal iree_encoding iree_linalg_ext iree_tensor_ext linalg tensor",
    "kernels": "affine amdgpu gpu iree_codegen iree_gpu iree_vector_ext memref nvgpu rocdl vector",
}
MOST_SEEDS_OF_AN_OP = 8
PYTHONS_WORDS = re.compile(r"is malformed|out of memory|zip\(\)|to unpack")


def in_least_module(op):
    """The op in a function of the values that it uses, or with as much around it as it needs to verify."""
    if isinstance(op, ModuleOp) and op.parent is None:
        return op
    free = dict.fromkeys(value for each in op.walk() for value in each.operands if not op.is_ancestor(value.owner))
    block = Block(arg_types=[value.type for value in free])
    block.add_ops([op.clone(dict(zip(free, block.args, strict=True))), func.ReturnOp()])
    module = ModuleOp([func.FuncOp("f", (block.arg_types, ()), Region(block))])
    with suppress(sh.IRError):
        upstream.verify(module)
        return module
    return in_least_module(op.parent_op())


@cache
def seeds():
    """Small texts by the name of the op that they hold."""
    paths = sorted([*ROOT.glob("tests/filecheck/dialects/*.mlir"), *ROOT.glob("examples/gpu/*.mlir")])
    found = defaultdict(dict)
    for text in [*ALL, *(path.read_text("utf-8") for path in paths if "invalid" not in path.stem)]:
        for op in sh.parse(Source(text)).walk():
            if op.dialect_name() in " ".join(LEVELS.values()).split() and len(found[op.name]) < MOST_SEEDS_OF_AN_OP:
                module = in_least_module(op)
                found[op.name] |= dict.fromkeys([printed(module), printed(module, generic=True)])
    return {name: list(texts) for name, texts in found.items()}


def mutants(level, count):
    random, seen = Random(0), set()
    groups = [texts for name, texts in seeds().items() if name.partition(".")[0] in LEVELS[level].split()]
    while len(seen) < count:
        seed = random.choice(random.choice(groups))
        if (text := random.choice([mutated, reshaped])(seed, random)) != seed and text not in seen:
            seen.add(text)
            yield text


@pytest.mark.parametrize("level", LEVELS)
def test_damaged_ops(level):
    context, accepted, count = new_context(), 0, rounds(500)
    for text in mutants(level, count):
        try:
            module = sh.parse(Source(text, "fuzz.mlir"), context)
        except sh.IRError as error:
            message = str(error).splitlines()[0]
            assert re.match(r"fuzz\.mlir:\d+:\d+: error: \S", message) and not PYTHONS_WORDS.search(message), text
        else:
            accepted += 1
            assert printed(sh.parse(Source(once := printed(module)), context)) == once, text
    print(f"{level}: {accepted} mutants accepted, {count - accepted} refused")
    assert accepted > count // 20
