"""Names that older releases of IREE and MLIR gave to ops, types and attributes. Reading one gives today's."""

from collections.abc import Mapping
from typing import Any

from xdsl.context import Context
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser

_UNARY = ("abs", "ceil", "erf", "floor", "negf", "reciprocal", "round", "rsqrt", "square", "tanh")
_BINARY = ("div", "div_unsigned", "powf")
_KERNEL_OPS = ("tensor.load", "tensor.store", "workgroup_count_from_slice", "workload.ordinal")
_PARAMETER_OPS = ("gather", "load", "read", "scatter", "write")
_VECTOR_OPS = ("arg_compare", "to_layout", "to_simd", "to_simt", "transfer_gather", "transfer_scatter", "yield")


def _maps(loops: str, *operands: str) -> dict[str, str]:
    return {"indexing_maps": f"[{', '.join(f'affine_map<({loops}) -> ({indices})>' for indices in operands)}]"}


OLDER_OPS: dict[str, tuple[str, Mapping[str, str]]] = {
    "bufferization.to_memref": ("bufferization.to_buffer", {}),
    "iree_linalg_ext.map_gather": ("iree_linalg_ext.map_load", {}),
    "iree_linalg_ext.map_scatter": ("iree_linalg_ext.map_store", {}),
    "linalg.batch_matmul_transpose_a": ("linalg.batch_matmul", _maps("b, m, n, k", "b, k, m", "b, k, n", "b, m, n")),
    "linalg.batch_matmul_transpose_b": ("linalg.batch_matmul", _maps("b, m, n, k", "b, m, k", "b, n, k", "b, m, n")),
    "linalg.matmul_transpose_a": ("linalg.matmul", _maps("m, n, k", "k, m", "k, n", "m, n")),
    "linalg.matmul_transpose_b": ("linalg.matmul", _maps("m, n, k", "m, k", "n, k", "m, n")),
    "tensor.pack": ("linalg.pack", {}),
    "tensor.unpack": ("linalg.unpack", {}),
    **{f"flow.dispatch.{name}": (f"iree_tensor_ext.dispatch.{name}", {}) for name in _KERNEL_OPS},
    **{f"stream.parameter.{name}": (f"stream.cmd.parameter.{name}", {}) for name in _PARAMETER_OPS},
    **{f"vector_ext.{name}": (f"iree_vector_ext.{name}", {}) for name in _VECTOR_OPS},
    **{
        f"linalg.{kind}": ("linalg.elementwise", {"kind": f"#linalg.elementwise_kind<{kind}>"})
        for kind in (*_UNARY, *_BINARY)
    },
}
"""Today's name for each, and the properties that the older name implies. The op's `parse` takes those as keywords."""

OLDER_TYPES = {"flow.dispatch.tensor": "iree_tensor_ext.dispatch.tensor"}
OLDER_ATTRIBUTES = {"vector_ext.nested_layout": "iree_vector_ext.nested_layout"}


def todays_op(context: Context, older_name: str) -> type[Operation] | None:
    """What a parser needs of an op's class in order to read the older name."""
    name, spellings = OLDER_OPS[older_name]
    op_type: Any = context._get_known_op(name)
    if op_type is None or not spellings:
        return op_type
    implied = {key: Parser(context, text).parse_attribute() for key, text in spellings.items()}

    def create(properties: Mapping[str, Attribute], **parts: Any) -> Operation:
        return op_type.create(properties={**properties, **implied}, **parts)

    def parse(parser: Parser) -> Operation:
        return op_type.parse(parser, **implied)

    members = {"name": older_name, "parse": staticmethod(parse), "create": staticmethod(create)}
    return type("OlderSpellingOp", (Operation,), members)
