"""The weights of an imported model. They follow its module through copies and passes, and are never printed."""

from __future__ import annotations

import os
from collections.abc import Mapping

from xdsl.dialects.builtin import DenseResourceAttr, ModuleOp, ShapedType, StringAttr

from xdsl_streamhal.data.allocation import ALIGNMENT
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.dialects import flow, util
from xdsl_streamhal.upstream.constants import ALIGNMENT_BYTES, Resource

SCOPE = "model"

_ATTRIBUTE = "streamhal.weights"
"""Names the model's file for whoever reads the IR. Nothing opens a file because of it."""
_ARRAYS = "_streamhal_arrays"


def attach_weights(module: ModuleOp, file: str, weights: Mapping[str, Array]) -> None:
    module.attributes[_ATTRIBUTE] = name = StringAttr(os.fsencode(os.path.basename(file)).decode(errors="replace"))
    vars(name)[_ARRAYS] = weights


def detach_weights(module: ModuleOp) -> None:
    module.attributes.pop(_ATTRIBUTE, None)


def attached_weights(module: ModuleOp) -> Mapping[str, Array]:
    """The bytes of each parameter in `SCOPE`, by key."""
    name = module.attributes.get(_ATTRIBUTE)
    return {} if name is None else vars(name).get(_ARRAYS, {})


def embed_weights(module: ModuleOp) -> None:
    """Makes constants of the globals that the attached weights fill."""
    weights = attached_weights(module)
    for variable in module.ops:
        if not isinstance(variable, util.GlobalOp):
            continue
        value = variable.initial_value
        if (
            isinstance(value, flow.NamedParameterAttr)
            and value.scope == StringAttr(SCOPE)
            and value.key.data in weights
        ):
            assert isinstance(value.type, ShapedType)
            blob = b"".join([ALIGNMENT.to_bytes(ALIGNMENT_BYTES, "little"), weights[value.key.data].data])
            variable.initial_value = DenseResourceAttr.from_params(Resource(value.key.data, blob).handle(), value.type)
