"""Attributes that only IREE's own back ends read. We carry them from input to output as text."""

from xdsl.ir import Dialect

from xdsl_streamhal.upstream.opaque_attributes import OpaqueAttr, carry_as_text

__all__ = ["OpaqueAttr", "opaque_dialect"]

_BACK_ENDS = ("hal.", "iree_codegen.", "iree_cpu.", "iree_encoding.", "iree_gpu.")

carry_as_text(
    attributes=(*_BACK_ENDS, "flow.", "iree_linalg_ext.", "iree_tensor_ext.", "stream.", "util.", "tosa.target_env"),
    types=_BACK_ENDS,
)


def opaque_dialect(name: str) -> Dialect:
    """A dialect with no definitions. Loading it is what makes a context carry its attributes."""
    return Dialect(name)
