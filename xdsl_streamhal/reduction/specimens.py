"""A program with the call that makes it fail, and the values that this call computes."""

from __future__ import annotations

import copy
import hashlib
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, SymbolRefAttr, TensorType
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Attribute, Block, BlockArgument, Operation, ParametrizedAttribute, SSAValue
from xdsl.traits import ConstantLike

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.elements import Array, is_numeric
from xdsl_streamhal.diagnostics import StreamHalError
from xdsl_streamhal.interpreter.signatures import functions_in
from xdsl_streamhal.pipelines import printed
from xdsl_streamhal.program import Program, program_of
from xdsl_streamhal.validation.observations import Meter, listening
from xdsl_streamhal.validation.stages import quickest_target

_MOST_OPS = 20_000_000


@dataclass
class Trace(Interpreter.Listener):
    """The tensors and numbers of a function's first block, as far as a call got."""

    block: Block | None = None
    values: dict[SSAValue, Array] = field(default_factory=dict)
    outputs: Sequence[Any] = ()

    def will_interpret_op(self, op: Operation, args: PythonValues) -> None:
        if op.parent is self.block:
            self._keep(op.operands, args)

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        if op.parent is self.block:
            self._keep(op.results, results)

    def _keep(self, names: Sequence[SSAValue], values: PythonValues) -> None:
        for name, value in zip(names, values, strict=False):
            is_tensor = isinstance(name.type, TensorType) and isinstance(value, np.ndarray)
            if is_tensor or (is_numeric(name.type) and isinstance(value, np.generic)):
                self.values.setdefault(name, np.asarray(value))


@dataclass(frozen=True, eq=False)
class Specimen:
    module: ModuleOp
    function: str | None
    inputs: Sequence[Any]
    options: Mapping[str, Any]
    """Those of `load`."""
    is_pinned: bool = True
    """Whether it is one call with all its inputs. Otherwise the test makes up calls."""

    @cached_property
    def text(self) -> str:
        return printed(self.module).rstrip() + "\n"

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(f"{self.function} {self.text}".encode(errors="replace"))
        for each in self.inputs if self.is_pinned else ():
            digest.update(np.ascontiguousarray(each).tobytes() + str(np.shape(each)).encode())
        return digest.digest()

    @cached_property
    def op_count(self) -> int:
        return sum(op.parent is not None and is_written_out(op.parent) for op in self.module.walk())

    @cached_property
    def element_count(self) -> int:
        """Of the inputs."""
        return sum(each.size for each in self.inputs if isinstance(each, np.ndarray))

    @cached_property
    def size(self) -> tuple[int, ...]:
        """Every step lessens it, so the search ends."""
        constants = sum(op.has_trait(ConstantLike) for op in self.module.walk())
        return self.op_count, -constants, self.element_count, len(self.text)

    @cached_property
    def used_symbols(self) -> set[str]:
        return symbols_used_in(self.module)

    @cached_property
    def entry(self) -> Operation | None:
        named = (each for each in functions_in(self.module, False) if symbol_name(each) == self.function)
        return next(named, None)

    @cached_property
    def program(self) -> Program:
        return program_of(self.module, quickest_target(self.module), **{**self.options, "trace_output": io.StringIO()})

    @cached_property
    def arguments(self) -> dict[BlockArgument, Any] | None:
        """The input of each argument that takes one. None if the function cannot be given another signature."""
        if not self.is_pinned or self.entry is None or self.function in self.used_symbols:
            return None
        (block, *others), ports = self.entry.regions[0].blocks, self.program.signature(self.function).arguments
        if others or len(ports) != len(block.args) or any(port.stored_result is not None for port in ports):
            return None
        taking = (each for each, port in zip(block.args, ports, strict=True) if port.kind.is_data)
        return dict(zip(taking, self.inputs, strict=True))

    @cached_property
    def trace(self) -> Trace:
        if not self.is_pinned or self.entry is None or self.function is None:
            return Trace()
        trace = Trace(self.entry.regions[0].first_block)
        with suppress(StreamHalError), listening(self.program, trace), listening(self.program, Meter(_MOST_OPS)):
            trace.outputs = self.program.outputs(self.function, *copy.deepcopy(self.inputs))
        return trace


def is_written_out(block: Block) -> bool:
    """The body of a named linalg op follows from its name."""
    owner = block.parent_op()
    names = ("linalg.generic", "linalg.map", "linalg.reduce")
    return owner is not None and (not owner.name.startswith("linalg.") or owner.name in names)


def symbols_used_in(root: Operation) -> set[str]:
    attributes = [each for op in root.walk() for each in (*op.properties.values(), *op.attributes.values())]
    names = set[str]()
    while attributes:
        match attributes.pop():
            case SymbolRefAttr() as symbol:
                names |= {symbol.root_reference.data, *(each.data for each in symbol.nested_references)}
            case ArrayAttr() as array:
                attributes += cast(ArrayAttr[Attribute], array).data
            case DictionaryAttr() as dictionary:
                attributes += dictionary.data.values()
            case ParametrizedAttribute() as attribute:
                attributes += attribute.parameters
            case _:
                pass
    return names
