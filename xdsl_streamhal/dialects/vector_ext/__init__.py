"""Layouts of vectors over a GPU workgroup. IREE's spelling `iree_vector_ext` is printed; `vector_ext` is read too."""

from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute
from xdsl.irdl import IRDLOperation

from xdsl_streamhal.dialects.vector_ext.attributes import NestedLayoutAttr
from xdsl_streamhal.dialects.vector_ext.layout import Layout, Split, Spread
from xdsl_streamhal.dialects.vector_ext.ops import ArgCompareOp, ToLayoutOp, ToSimdOp, ToSimtOp, YieldOp

__all__ = [
    "ArgCompareOp",
    "Layout",
    "NestedLayoutAttr",
    "ShortVectorExt",
    "Split",
    "Spread",
    "ToLayoutOp",
    "ToSimdOp",
    "ToSimtOp",
    "VectorExt",
    "YieldOp",
]

_OPS = (ArgCompareOp, ToLayoutOp, ToSimdOp, ToSimtOp, YieldOp)


def _short_spelling(definition: type[Operation] | type[Attribute], base: type, *methods: str) -> type:
    """A class under the name without `iree_`, which makes instances of `definition`."""
    members = {method: getattr(definition, method) for method in (*methods, "get_irdl_definition")}
    return type(
        definition.__name__,
        (base,),
        {"name": definition.name.removeprefix("iree_"), "__doc__": f"Read as `{definition.name}`.", **members},
    )


VectorExt = Dialect("iree_vector_ext", list(_OPS), [NestedLayoutAttr])
ShortVectorExt = Dialect(
    "vector_ext",
    [_short_spelling(each, IRDLOperation, "parse", "create") for each in _OPS],
    [_short_spelling(NestedLayoutAttr, ParametrizedAttribute, "parse_parameters", "new")],
)
