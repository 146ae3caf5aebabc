"""Which arguments of kernels are weights, and how much memory their packed copies may take."""

from __future__ import annotations

from collections import Counter

from xdsl.ir import BlockArgument, Operation

from xdsl_streamhal.analysis.resources.calls import host_ops, passed_values
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.upstream.constants import constant_integer

_ALLOWED_BYTES = 48 << 20
_ALLOWED_SHARE = 32
"""Beyond that, one byte for so many of the weights."""


class Weights:
    def __init__(self, module: Operation) -> None:
        self.places: dict[Operation, list[int]] = {}
        """For each kernel, the arguments to which every dispatch binds a constant resource."""
        self._dispatches, self._room = Counter[Operation](), _ALLOWED_BYTES
        constant = stream.ResourceType(stream.Lifetime.CONSTANT)
        for op in (each for each in host_ops(module) if isinstance(each, stream.CmdDispatchOp)):
            passed = {key: value for key, value in passed_values(op).items() if isinstance(key, BlockArgument)}
            if passed and (kernel := next(iter(passed)).block.parent_op()):
                places = sorted(argument.index for argument, value in passed.items() if value.type == constant)
                self.places[kernel] = [each for each in self.places.get(kernel, places) if each in places]
                self._dispatches[kernel] += 1
            bound = zip(op.resources, op.resource_lengths, strict=True)
            lengths = (constant_integer(length) or 0 for resource, length in bound if resource.type == constant)
            self._room += sum(lengths) // _ALLOWED_SHARE

    def reserve(self, kernel: Operation, size: int) -> bool:
        """Sets that much aside for each dispatch of the kernel, if there is room."""
        needed = size * self._dispatches[kernel]
        fits = needed <= self._room
        self._room -= needed * fits
        return fits
