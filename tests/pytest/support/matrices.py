"""Kernels around a matrix instruction, and the examples that use one, with what numpy gives for them."""

from pathlib import Path

import numpy as np
from support.kernels import kernel, layout, random_layout, shaped

from xdsl_streamhal.data.elements import element_named

EXAMPLES = Path(__file__).parents[3] / "examples" / "gpu"
MAPS = "indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]"
LOOPS = f"iterator_types = [{', '.join(f'#linalg.iterator_type<{each}>' for each in ['parallel', 'parallel', 'reduction'])}]"


def inner_tiled(name, types, is_distributed=False, more="", operands=("%a", "%b", "%c")):
    """`name` may go on with `, col_major = true`."""
    kind = f"#iree_gpu.{'virtual_' * name.startswith('V')}mma_layout<{name}>"
    semantics = f"#iree_gpu.mma_semantics<distributed = {str(is_distributed).lower()}, opaque = true>"
    return (
        f"iree_codegen.inner_tiled ins({operands[0]}, {operands[1]}) outs({operands[2]}) "
        f"<{MAPS}, {LOOPS}, kind = {kind}, semantics = {semantics}{more}> : {types[0]}, {types[1]} into {types[2]}"
    )


def read(name, shape, element, anchor=None):
    memory, vector = shaped("memref", shape, element), shaped("vector", shape, element)
    text = f"%{name}_pad = ub.poison : {element}\n%{name}{'_read' * bool(anchor)} = vector.transfer_read "
    text += f"%{name}_memory[{', '.join(['%c0'] * len(shape))}], %{name}_pad : {memory}, {vector}\n"
    return text + f"%{name} = iree_vector_ext.to_layout %{name}_read to layout({anchor}) : {vector}\n" * bool(anchor)


def write(name, shape, element, memory):
    types = f"{shaped('vector', shape, element)}, {shaped('memref', shape, element)}"
    return f"vector.transfer_write %{name}, %{memory}_memory[{', '.join(['%c0'] * len(shape))}] : {types}\n"


def tiled_product(random, row, suffix="", name="main"):
    """The kernel, its inputs and its result. Tiles lie either way round, and some operands have any layout at all."""
    generator, (m, n, k) = np.random.default_rng(random.getrandbits(32)), random.choices([1, 2], k=3)
    outer, rank = [(m, k), (k, n), (m, n)], len(row.shape(0))
    values = [generator.integers(-2, 3, (*outer[at], *row.shape(at))) for at in range(3)]
    orders = [random.sample(range(rank), rank) for _ in range(3)]
    a, b, c, expected = (
        each.transpose(0, 1, *(2 + axis for axis in orders[at])).astype(element_named(row.element_types[at]).dtype)
        for at, each in zip(
            [0, 1, 2, 2], [*values, values[2] + np.einsum("mk...ij,kn...jl->mn...il", *values[:2])], strict=True
        )
    )
    anchored, arguments, body, types = random.sample("abc", random.randint(1, 3)), [], "", []
    for operand, array, element in zip("abc", (a, b, c), row.element_types, strict=True):
        anchor = layout(*random_layout(random, array.shape, 2, row.lanes)) if operand in anchored else None
        arguments.append(f"%{operand}_memory: {shaped('memref', array.shape, element)}")
        types.append(shaped("vector", array.shape, element))
        body += read(operand, array.shape, element, anchor)
    more = f", permutations = [{', '.join(f'array<i64: {str(order)[1:-1]}>' for order in orders)}]"
    body += f"%d = {inner_tiled(row.name + suffix, types, more=more)}\n" + write(
        "d", c.shape, row.element_types[2], "c"
    )
    return kernel(", ".join(arguments), body, (2 * row.lanes, 1, 1), row.lanes, name), [a, b, c], expected


def tensor_core_examples():
    """Each example's path, its inputs with room for the result, and that result."""
    generator = np.random.default_rng(0)
    a, b, q, k, v = (
        generator.standard_normal(shape).astype(np.float16)
        for shape in [(256, 96), (128, 96), (2, 64, 64), (2, 128, 64), (2, 128, 64)]
    )
    product = a.astype(float) @ b.astype(float).T
    yield EXAMPLES / "matmul.mlir", [a, b, np.zeros(product.shape, np.float16)], product
    powers = np.exp(q.astype(float) @ k.astype(float).transpose(0, 2, 1) / 8)
    yield EXAMPLES / "flash_attention.mlir", [q, k, v, np.zeros_like(q)], powers / powers.sum(2, keepdims=True) @ v
