"""`affine`: maps applied to indices."""

import functools

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.affine_maps import INTEGERS
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.upstream.interpretation import Implementation


def _pick_result(pick: np.ufunc) -> Implementation:
    def run(machine: Machine, op: Operation, args: PythonValues) -> OpImplResult:
        affine_map = op.properties["map"]
        assert isinstance(affine_map, AffineMapAttr)
        return OpImplResult((functools.reduce(pick, INTEGERS.apply(affine_map.data, args)),), None)

    return run


IMPLEMENTATIONS = {
    "affine.apply": _pick_result(np.minimum),  # Its map has one result.
    "affine.min": _pick_result(np.minimum),
    "affine.max": _pick_result(np.maximum),
}
