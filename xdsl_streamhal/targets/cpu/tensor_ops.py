"""Functions on tensors, on the `cpu` target. Each op that computes a tensor is one launch, so a region is one too."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Block, Operation, SSAValue

from xdsl_streamhal.analysis.fusion.pointwise import block_of
from xdsl_streamhal.analysis.fusion.prologues import elements_read
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault, StreamHalError
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion.steps import Form
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.machine import DispatchTime, is_kernel
from xdsl_streamhal.interpreter.signatures import function_type
from xdsl_streamhal.targets.cpu.machine import CpuMachine
from xdsl_streamhal.targets.cpu.tiering import Mode, is_slow

logger = logging.getLogger("xdsl_streamhal.codegen")

_COMPILED = ("arith.", "math.", "linalg.", "fusion.", "tensor.concat")
_COPYING = ("tensor.pad", "tensor.insert_slice", "tensor.generate")
"""The other ops of `tensor` give views."""

_FEW_ELEMENTS = 1 << 12
"""numpy is done with these about as soon as a kernel has started."""
_LARGE_REGION, _LARGE_OP = 1 << 21, 1 << 27
"""With this many elements, even the first run is not interpreted."""
_MANY_LAUNCHES = 1000
"""Beyond these, an op is compiled only once it has been interpreted for `_HOT_SECONDS`."""
_HOT_SECONDS = 0.1
_MAX_VARIANTS = 16


@dataclass
class _OpLaunch:
    op: Operation
    values: list[SSAValue]
    """All that the op uses from outside, each once."""
    last_uses: list[SSAValue]
    may_compile: bool
    kernels: dict[Any, Any] = field(default_factory=dict[Any, Any])
    """By the shapes and strides of the values. None where there cannot be one."""
    interpreted_seconds: float = 0.0

    @cached_property
    def elements(self) -> int:
        """Of a result, as far as its type says."""
        return math.prod(max(size, 1) for size in Form.of(self.op.results[0].type).shape)

    @cached_property
    def bytes_read(self) -> int | None:
        """For a region, which reads only its crops."""
        if not isinstance(self.op, fusion.RegionOp):
            return None
        return sum(
            elements_read(read, Form.of(value.type)) * element_of(value.type).dtype.itemsize
            for value, read in self.op.read_inputs
        )


class TensorMachine(CpuMachine):
    bytes_moved = 0
    """What launches have read and written. An element that is broadcast counts once."""

    @cached_property
    def _launches(self) -> dict[Operation, _OpLaunch]:
        functions = [op for op in self.symbols_in(self.module).values() if not is_kernel(op)]
        found: dict[Operation, _OpLaunch] = {}
        for function in (each for each in functions if each.name in ("func.func", "util.func")):
            for block in function.regions[0].blocks:
                self._find_launches(block, found)
        return found

    @cached_property
    def _fresh(self) -> WeakValueDictionary[int, Array]:
        """The results of kernels, by their `id`."""
        return WeakValueDictionary()

    def _find_launches(self, block: Block, found: dict[Operation, _OpLaunch]) -> None:
        used_later: set[SSAValue] = set()
        is_only_block = block.next_block is None and block.prev_block is None
        for op in reversed(block.ops):
            inside = list(op.walk())
            used = dict.fromkeys(each for inner in inside for each in inner.operands)
            if _is_launch(op):
                values = [each for each in used if not op.is_ancestor(each.owner)]
                dying = [
                    each for each in values if is_only_block and each not in used_later and block_of(each) is block
                ]
                is_ours = self.overridden.isdisjoint(inner.name for inner in inside)
                found[op] = _OpLaunch(op, values, dying, is_ours and op.name.startswith(_COMPILED))
            elif op.name in ("scf.for", "scf.if", "scf.while"):
                for region in op.regions:
                    for inner in region.blocks:
                        self._find_launches(inner, found)
            used_later.update(used)

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        launch = self._launches.get(op)
        if launch is None or self.listeners:
            return super().evaluate(op, args)
        arrays = [np.asarray(each) for each in self.values_of(launch.values)]
        arrays, kernel = self._kernel(launch, arrays) if launch.may_compile else (arrays, None)
        start = time.perf_counter()
        if kernel is not None and (results := kernel(arrays)) is not None:
            self._fresh.update((id(each), each) for each in results)
        else:
            results = super().evaluate(op, args).values
            launch.interpreted_seconds += time.perf_counter() - start
        times = self.dispatch_times.setdefault(op.name, DispatchTime())
        times.launches += 1
        times.seconds += time.perf_counter() - start
        read = sum(map(_distinct_bytes, arrays)) if launch.bytes_read is None else launch.bytes_read
        self.bytes_moved = (self.bytes_moved or 0) + read + sum(each.nbytes for each in results)
        # The next launch can then reuse memory that is still in the cache.
        for value in launch.last_uses:
            del self._values[value]
        return OpImplResult(results, None)

    def _kernel(self, launch: _OpLaunch, arrays: list[Array]) -> tuple[list[Array], Any]:
        if not launch.kernels and not self._is_worth_compiling(launch, arrays):
            return arrays, None
        arrays = [each if _is_addressable(each) else each.copy() for each in arrays]
        key = tuple((each.shape, each.strides) for each in arrays)
        if key not in launch.kernels and len(launch.kernels) < _MAX_VARIANTS:
            launch.kernels[key] = self._compiled(launch, arrays)
        return arrays, launch.kernels.get(key)

    def _is_worth_compiling(self, launch: _OpLaunch, arrays: Sequence[Array]) -> bool:
        if self.tiers.mode is not Mode.AUTO:
            return self.tiers.mode is Mode.ALWAYS
        elements = max([launch.elements, *(each.size for each in arrays)])
        is_region = isinstance(launch.op, fusion.RegionOp)
        if elements >= (_LARGE_REGION if is_region else _LARGE_OP) or launch.interpreted_seconds > _HOT_SECONDS:
            return True
        if (elements >= _FEW_ELEMENTS or not launch.interpreted_seconds) and is_slow([launch.op], elements):
            return True
        is_large_enough = is_region or elements >= _FEW_ELEMENTS
        return is_large_enough and len(self._launches) <= _MANY_LAUNCHES and self.tiers.wants_native(launch.op, ())

    def _compiled(self, launch: _OpLaunch, arrays: Sequence[Array]) -> Any:
        try:
            with fork_waits:
                from xdsl_streamhal.targets.cpu.tensor_kernels import TensorKernel

                return TensorKernel(launch.op, launch.values, arrays)
        except (Unsupported, Fault, StreamHalError, RecursionError, MemoryError) as reason:
            logger.info("'%s' is interpreted: %s", launch.op.name, reason)
        except Exception as error:
            if self.tiers.mode is Mode.ALWAYS:
                raise
            logger.warning("'%s' is interpreted, because compiling it failed: %r", launch.op.name, error)
        return None

    def call_entry(self, function: Operation, args: PythonValues) -> PythonValues:
        """A kernel's result is handed on as memory that nothing else holds, which spares its copy for the caller."""
        results = list(super().call_entry(function, args))
        type_ = function_type(function)
        for place, (value, type) in enumerate(zip(results, type_.outputs if type_ else (), strict=True)):
            if self._fresh.pop(id(value), None) is not None and not self.globals:
                results[place] = Window.dense(Buffer(value.reshape(-1).view(np.uint8)), element_of(type), value.shape)
        return tuple(results)


def _is_launch(op: Operation) -> bool:
    computes = op.name.startswith(_COMPILED + _COPYING) and op.name != "arith.constant"
    return computes and bool(op.results) and all(isinstance(each, TensorType) for each in op.result_types)


def _is_addressable(array: Array) -> bool:
    return array.flags.aligned and all(each >= 0 and each % array.itemsize == 0 for each in array.strides)


def _distinct_bytes(array: Array) -> int:
    if array.ndim and not any(array.strides):
        return 0  # An empty tensor or a splat is no memory.
    return array.itemsize * math.prod(size for size, stride in zip(array.shape, array.strides, strict=True) if stride)
