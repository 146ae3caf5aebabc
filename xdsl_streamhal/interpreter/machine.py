"""The interpreter's core: frames, calls, globals, and errors at the line of the op that failed."""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.interpreter import Interpreter, InterpreterFunctions, OpImplResult, PythonValues, Successor
from xdsl.ir import Operation, Region, SSAValue

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.analysis.resources.typed_views import typed_views
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.allocation import aligned_bytes
from xdsl_streamhal.data.elements import Array, Element
from xdsl_streamhal.diagnostics import Diagnostic, ExecutionError, Fault, StreamHalError, error_at, note_at
from xdsl_streamhal.interpreter import faults
from xdsl_streamhal.interpreter.buffers import Buffer, Fence, Owner, Window
from xdsl_streamhal.interpreter.parameters import Parameters
from xdsl_streamhal.interpreter.registry import find_implementation
from xdsl_streamhal.rules import RuleTable
from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.interpretation import Implementation, implementations, use_values

MAX_CALL_DEPTH = 1000
_PYTHON_FRAMES_PER_CALL = 30
_MAX_CALL_NOTES = 4
_MAX_REMEMBERED_VIEWS = 4096


@dataclass
class DispatchTime:
    launches: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Workgroup:
    """Where a running kernel stands in its grid."""

    id: tuple[int, ...]
    count: tuple[int, ...]


class Machine(Interpreter):
    """Runs a module on numpy values.

    Ops are implemented by xDSL's `InterpreterFunctions`; ours are imported when they are first needed.
    A target changes what it must by overriding `call_function`, `evaluate` or the methods that provide memory.
    """

    immediate: Any = np.int64(0)
    """The timepoint that is always reached. Work runs when it is submitted, so no other is needed."""

    longest_ordered_reduction = 0
    """Reductions of up to this many steps go in the order of their loops, even where another order is allowed."""

    undefined_element = 0
    """What new tensors and memrefs hold before the program has written to them."""

    def __init__(
        self,
        module: ModuleOp,
        *,
        parameters: Parameters | None = None,
        externals: Mapping[str, Callable[[Operation, PythonValues], PythonValues]] | None = None,
        file: IO[str] | None = None,
    ) -> None:
        super().__init__(module, index_bitwidth=64, file=file)
        self.parameters = parameters or Parameters()
        self.memory_flow = MemoryFlow(module)
        self.typed_views = lru_cache(_MAX_REMEMBERED_VIEWS)(partial(typed_views, self.memory_flow))
        self.is_initializing = False
        self.externals = dict(externals or {})
        self.globals: dict[str, Any] = {}
        self.dispatch_times: dict[str, DispatchTime] = {}
        self.check_results: list[Diagnostic | None] = []
        """For each `check` op that ran, why it failed, or None."""
        self.output_elements: list[Element | None] = []
        """Of the buffer views that the latest interpreted call gave. An array's dtype does not tell i4 from i8."""
        self.constants: dict[Operation, Any] = {}
        """What is worked out once per op, such as a constant's decoded value."""
        self.active: Array | None = None
        """While a scalar body runs on whole arrays, the points that control flow has reached; None for all."""
        self.operation_count = 0
        """How many scalar operations the structured ops so far stand for."""
        self.loop_indices: Sequence[Any] = ()
        self.workgroup = Workgroup((0, 0, 0), (1, 1, 1))
        self.grid: tuple[int, int, int] = (1, 1, 1)
        """How many workgroups run the function that is called from outside."""
        self.interface: Sequence[Any] = ()
        """The constants and the bindings of the running kernel, if it asks for them with `hal.interface` ops."""
        self.call_stack: list[Operation] = []
        self._values: dict[SSAValue, Any] = {}
        self._implementations = RuleTable[Implementation]()
        self._symbol_tables: dict[Operation, dict[str, Operation]] = {}
        use_values(self, self._values)

    # Implementations

    def register_implementations(self, impls: InterpreterFunctions, /, override: bool = False) -> None:
        """Adds the meaning of ops. It takes the place of ours for the same op."""
        super().register_implementations(impls, override=override)
        self._implementations.update(implementations(impls))

    def implementation_of(self, op: Operation) -> Implementation | None:
        if op.name not in self._implementations and (ours := find_implementation(op)):
            self._implementations[op.name] = ours
        return self._implementations.get(op.name)

    def can_run(self, op: Operation) -> bool:
        return self.implementation_of(op) is not None

    # Symbols

    def lookup(self, user: Operation, symbol: SymbolRefAttr | StringAttr) -> Operation:
        """The op that `symbol` names, as seen from `user`."""
        found = find_symbol(user, symbol.data if isinstance(symbol, StringAttr) else symbol)
        if found is None:
            raise Fault(f"unknown symbol {symbol}")
        return found

    def symbols_in(self, table: Operation) -> dict[str, Operation]:
        if table not in self._symbol_tables:
            ops = (op for region in table.regions for block in region.blocks for op in block.ops)
            self._symbol_tables[table] = {name: op for op in ops if (name := symbol_name(op))}
        return self._symbol_tables[table]

    # Memory

    def allocate(self, size: int) -> Buffer:
        """New memory, whose contents the program must not rely on."""
        return Buffer(aligned_bytes(int(size)))

    def deallocate(self, buffer: Buffer) -> None:
        """The program is done with the memory. Python frees it once nothing refers to it."""

    def adopt(self, data: Array, owner: Owner) -> Buffer:
        """A buffer onto existing bytes: a constant, a parameter or a caller's array."""
        return Buffer(data, owner)

    def constant(self, data: Array) -> Buffer:
        return self.bind(self.adopt(data, Owner(retained=True)), may_write=False)

    def bind(self, binding: Buffer, may_write: bool) -> Buffer:
        """A range with the access that the program declares. Only a checking target holds it to that.

        IREE itself prints programs that write to their constants; elsewhere they write to a copy.
        """
        return binding

    def clone(self, source: Buffer) -> Buffer:
        copy = self.allocate(len(source))
        copy.copy_from(source)
        return copy

    def new_window(self, element: Element, shape: Sequence[int]) -> Window:
        return Window.dense(self.allocate(element.byte_length(math.prod(shape))), element, shape)

    def undefined(self, element: Element, shape: Sequence[int]) -> Array:
        return np.broadcast_to(element.scalar(self.undefined_element), shape)

    # Fences

    def signal(self, fence: Fence | None) -> None:
        if fence is not None:
            fence.signaled = True
            for part in fence.joined:
                self.signal(part)

    def wait_for(self, fence: Fence | None) -> int:
        """The status of a fence once it is reached. All work so far has run, so nothing else could signal it."""
        if fence is not None and not fence.reached:
            raise Fault("deadlock: this waits for a fence that nothing has signalled")
        return fence.failure if fence else 0

    def require(self, fence: Fence | None) -> None:
        """Waits for a fence on which later work depends."""
        if status := self.wait_for(fence):
            raise Fault(f"this waits for a fence that failed with status {status}")

    def finish_call(self, synchronizers: Sequence[Any]) -> None:
        """Waits, as the caller does before it reads the results, for the fences that were passed or returned."""
        for fence in synchronizers:
            if isinstance(fence, Fence):
                self.require(fence)

    # Running

    def value_of(self, value: SSAValue) -> Any:
        return self._values[value]

    def values_of(self, values: Sequence[SSAValue]) -> PythonValues:
        return tuple([self._values[value] for value in values])

    def integer(self, value: SSAValue) -> int:
        return int(self._values[value])

    def integers(self, values: Sequence[SSAValue]) -> list[int]:
        return [int(self._values[value]) for value in values]

    def mixed(self, static: Iterable[int], dynamic: Sequence[SSAValue]) -> list[int]:
        """Sizes or offsets, of which those that are not static come from operands."""
        operands = iter(self.integers(dynamic))
        return [next(operands) if value == DYNAMIC_INDEX else value for value in static]

    def reference(self, value: SSAValue, what: str) -> Any:
        if (target := self._values[value]) is None:
            raise faults.null_value(what)
        return target

    def buffer(self, value: SSAValue) -> Buffer:
        return self.reference(value, "buffer")

    def bytes_at(self, buffer: SSAValue, offset: SSAValue, length: SSAValue) -> Buffer:
        return self.buffer(buffer).subspan(self._values[offset], self._values[length])

    def any_active(self, condition: Any) -> bool:
        """Whether the condition holds at a point that control flow has reached."""
        return bool(np.any(condition if self.active is None else condition & self.active))

    def merge(self, mask: Array, where_set: Any, elsewhere: Any) -> Any:
        """One value from those of two paths of control flow."""
        return where_set if where_set is elsewhere else np.where(mask, where_set, elsewhere)

    @contextmanager
    def only_where(self, condition: Array) -> Iterator[None]:
        outer = self.active
        self.active = condition if outer is None else outer & condition
        try:
            yield
        finally:
            self.active = outer

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        """Runs one op."""
        implementation = self._implementations.get(op.name) or self.implementation_of(op)
        if implementation is None:
            raise Fault(f"cannot run '{op.name}'")
        if not self.listeners:
            return implementation(self, op, args)
        for listener in self.listeners:
            listener.will_interpret_op(op, args)
        result = implementation(self, op, args)
        for listener in self.listeners:
            listener.did_interpret_op(op, result.values)
        return result

    def run_op(self, op: Operation | str | SymbolRefAttr, inputs: PythonValues = ()) -> PythonValues:
        op = op if isinstance(op, Operation) else self.get_op_for_symbol(op)
        self._values.update(zip(op.operands, inputs, strict=True))
        with self.blaming(op):
            return self.evaluate(op, inputs).values

    def run_ops(self, ops: Iterable[Operation]) -> None:
        """Runs ops, none of them a terminator, and keeps their results."""
        for op in ops:
            self._values.update(zip(op.results, self.run_op(op, self.values_of(op.operands)), strict=True))

    def run_ssacfg_region(self, region: Region, args: Sequence[Any], name: str = "") -> PythonValues:
        # One flat table per call serves all blocks, where xDSL's scopes would grow with every branch taken.
        values, block = self._values, region.first_block
        while block is not None:
            values.update(zip(block.args, args, strict=False))
            op, block = block.first_op, None
            try:
                while op is not None:
                    results, transfer = self.evaluate(op, tuple([values[operand] for operand in op.operands]))
                    if isinstance(transfer, Successor):
                        block, args = transfer
                        break
                    if transfer is not None:
                        return transfer.values
                    values.update(zip(op.results, results, strict=True))
                    op = op.next_op
            except StreamHalError:
                raise
            except Exception as error:
                raise self.located(op, error) from faults.cause_of(error)
        return ()

    def call_op(self, op: Operation | str | SymbolRefAttr, inputs: PythonValues = ()) -> PythonValues:
        return self.call_function(op if isinstance(op, Operation) else self.get_op_for_symbol(op), inputs)

    def call_entry(self, function: Operation, args: PythonValues) -> PythonValues:
        """A call from outside: each workgroup of the grid in turn. The results are the last one's."""
        results: PythonValues = ()
        # The first workgroup may find that the grid is larger.
        for number in itertools.takewhile(lambda number: number < math.prod(self.grid), itertools.count()):
            width, height, _ = self.grid
            position = (number % width, number // width % height, number // width // height)
            self.workgroup = Workgroup(position, self.grid)
            self.start_workgroup()
            results = self.call_function(function, args)
        return results

    def start_workgroup(self) -> None:
        """For a target that keeps state per workgroup."""

    def call_function(self, function: Operation, args: PythonValues) -> PythonValues:
        """Runs a function's body. Every host call and every kernel launch comes through here."""
        body = function.regions[0]
        if body.first_block is None:
            return self._call_external(function, args)
        if args and not body.first_block.args:
            self.interface = args
        return self.run_isolated(body, args)

    def run_isolated(self, region: Region, args: PythonValues) -> PythonValues:
        """Runs a region that sees no value from outside."""
        with self.new_frame():
            return self.run_ssacfg_region(region, args)

    def new_frame(self) -> AbstractContextManager[None]:
        return self.frame({})

    @contextmanager
    def frame(self, values: dict[SSAValue, Any]) -> Iterator[None]:
        outer, self._values = self._values, values
        use_values(self, values)
        try:
            yield
        finally:
            self._values = outer
            use_values(self, outer)

    def values_used_in(self, op: Operation) -> dict[SSAValue, Any]:
        """What a frame needs to run the op later."""
        return {each: self._values[each] for nested in op.walk() for each in nested.operands if each in self._values}

    def call_from(self, caller: Operation, function: Operation, args: PythonValues) -> PythonValues:
        """A call or a launch by the op `caller`, which errors within it will mention."""
        if len(self.call_stack) >= MAX_CALL_DEPTH:
            raise Fault(f"calls are nested more than {MAX_CALL_DEPTH} deep")
        self.call_stack.append(caller)
        start = time.perf_counter()
        try:
            return self.call_function(function, args)
        finally:
            self.call_stack.pop()
            if is_kernel(function):
                times = self.dispatch_times.setdefault(symbol_name(function) or function.name, DispatchTime())
                times.launches += 1
                times.seconds += time.perf_counter() - start

    def _call_external(self, function: Operation, args: PythonValues) -> PythonValues:
        name = symbol_name(function)
        if name not in self.externals:
            raise Fault(f"external function @{name} was not supplied")
        return self.externals[name](function, args)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The state of Python and numpy that programs need: IEEE results without warnings, and room for calls."""
        sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_CALL_DEPTH * _PYTHON_FRAMES_PER_CALL))
        with np.errstate(all="ignore"):
            yield

    # Errors

    @contextmanager
    def blaming(self, op: Operation) -> Iterator[None]:
        try:
            yield
        except StreamHalError:
            raise
        except Exception as error:
            raise self.located(op, error) from faults.cause_of(error)

    def located(self, op: Operation | None, error: Exception) -> ExecutionError:
        """What went wrong in an op, as an error at its line with a note at each call that led there."""
        name = op.name if op else "module"
        notes: tuple[Diagnostic, ...] = ()
        if isinstance(error, Fault):
            message, notes = error.message, error.notes
        elif isinstance(error, MemoryError):
            message = f"cannot allocate the memory that '{name}' needs"
        elif isinstance(error, KeyError) and error.args and isinstance(error.args[0], SSAValue):
            message = f"'{name}' uses a value before it is defined"
        else:
            message = f"cannot run '{name}': {error or type(error).__name__}"
        return ExecutionError(error_at(op, message, *self.call_notes(), *notes))

    def call_notes(self) -> list[Diagnostic]:
        callers = self.call_stack[::-1][:_MAX_CALL_NOTES]
        return [note_at(op, "dispatched here" if "dispatch" in op.name else "called here") for op in callers]
