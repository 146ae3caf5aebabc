"""Applies the mends: those of xDSL's core at once, those of a dialect when that dialect is loaded."""

import sys
from functools import cache
from importlib import import_module

from xdsl.context import Context
from xdsl.ir import Attribute, Operation, TypeAttribute

from xdsl_streamhal.universe import EXTENSIONS
from xdsl_streamhal.upstream.older_spellings import OLDER_ATTRIBUTES, OLDER_OPS, OLDER_TYPES, todays_op
from xdsl_streamhal.upstream.patching import OPS_ON_DEMAND, method_of

ALWAYS_MENDED = (
    "core.affine_maps",
    "core.cse",
    "core.dense",
    "core.generic_form",
    "core.locations",
    "core.nans",
    "core.operands",
    "core.resources",
    "core.rewriting",
    "stock_patterns",
)

MENDED_DIALECTS = (
    "affine",
    "arith",
    "bufferization",
    "cf",
    "complex",
    "func",
    "gpu",
    "linalg",
    "math",
    "memref",
    "scf",
    "tensor",
    "vector",
)
"""Each has a module of its name in this package."""

_stock_load_dialect = Context.load_registered_dialect
_stock_get_op = Context._get_known_op
_stock_get_attr = Context.get_optional_attr
_stock_get_type = Context.get_optional_type


@cache
def install() -> None:
    """Mends xDSL for this process. It may be called at any time, also in the middle of a parse."""
    for hook in (load_registered_dialect, _get_known_op, get_optional_attr, get_optional_type):
        method_of(Context)(hook)
    imported = [name for name in MENDED_DIALECTS if f"xdsl.dialects.{name}" in sys.modules]
    mend(*ALWAYS_MENDED, *imported)


def mend(*dialects: str) -> None:
    """For code that builds ops of dialects which the input need not have made the context load."""
    for name in dialects:
        import_module(f"{__package__}.{name}")


def load_registered_dialect(self: Context, name: str) -> None:
    if name in MENDED_DIALECTS:
        mend(name)
    if name in EXTENSIONS:
        import_module(f"xdsl_streamhal.{EXTENSIONS[name]}")
    _stock_load_dialect(self, name)


def _get_known_op(self: Context, name: str) -> type[Operation] | None:
    if op_type := _stock_get_op(self, name):
        return op_type
    dialect = self._loaded_dialects.get(name.partition(".")[0])
    if dialect is None:
        return None
    if name in OLDER_OPS:
        op_type = todays_op(self, name)
    elif name in OPS_ON_DEMAND:
        op_type = OPS_ON_DEMAND[name]()
    elif dialect.name in MENDED_DIALECTS:
        # The context may have loaded the dialect before it gained this op.
        op_type = next((added for added in dialect.operations if added.name == name), None)
    if op_type:
        self._loaded_ops[name] = op_type
    return op_type


def get_optional_type(self: Context, name: str) -> type[TypeAttribute] | None:
    return _stock_get_type(self, name if name in self._loaded_types else OLDER_TYPES.get(name, name))


def get_optional_attr(self: Context, name: str) -> type[Attribute] | None:
    dialect = self._loaded_dialects.get(name.partition(".")[0])
    if name not in self._loaded_attrs and dialect and dialect.name in MENDED_DIALECTS:
        for added in dialect.attributes:
            if added.name == name:
                return added
    return _stock_get_attr(self, name if name in self._loaded_attrs else OLDER_ATTRIBUTES.get(name, name))
