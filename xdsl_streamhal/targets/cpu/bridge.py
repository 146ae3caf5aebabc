"""The native side of the border with Python: the interpreter lock, signals, callbacks and numpy arrays."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from xdsl_streamhal.codegen.abi import ExitStatus
from xdsl_streamhal.codegen.artifact import Code
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import hooks, memory
from xdsl_streamhal.codegen.cpu.runtime.threads import nanoseconds

_POLL_NANOSECONDS = 50_000_000

# Facts of numpy's C ABI: places in its table of symbols, and flags of an array.
_NUMPY_SYMBOLS = {
    "PyArray_Type": 2,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
    "PyArray_SetBaseObject": 282,
}
C_CONTIGUOUS, WRITEABLE = 0x1, 0x400


def imported_symbols(code: Code) -> dict[str, int]:
    """Where the functions of Python and numpy that the code calls are in this process."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    capsule = vars(import_module("numpy._core._multiarray_umath"))["_ARRAY_API"]
    table = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    symbols = {name: table[place] for name, place in _NUMPY_SYMBOLS.items()}
    for name in code.imports:
        if name.startswith("Py") and name not in symbols:
            symbols[name] = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
    return symbols


def call_object(callback: Value, site: Operand, slots: Value) -> Value:
    """With the interpreter lock held, the result of the Python call `callback(site, address of slots)`, or null."""
    return callback.function.call("streamhal_call_object", PTR, callback, site, slots)


def invoke(entry: Value, slots: Value, environment: Value) -> Value:
    """Runs a native function without the interpreter lock. Returns its status."""
    return entry.function.call("streamhal_invoke", I32, entry, slots, environment)


def new_array(block: Value, data: Value, dtype: Value, rank: Value, dims: Value, flags: Operand) -> Value:
    """A numpy array of the data, with a reference to the block; null if that raised."""
    return block.function.call("streamhal_new_array", PTR, block, data, dtype, rank, dims, flags)


class Bridge:
    """Writes the functions above, and the runtime's hooks, into its module. The context of a site is a callback."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._define_invoke()
        self._define_poll_signals()
        self._define_call_back()
        self._define_hold()
        self._define_new_array()

    def _define_invoke(self) -> None:
        function = self._module.function("streamhal_invoke", I32, PTR, PTR, PTR, exported=True)
        entry, slots, environment = function.parameters
        thread = function.call("PyEval_SaveThread", PTR)
        status = function.call(entry, I32, slots, environment)
        function.call("PyEval_RestoreThread", VOID, thread)
        function.return_(status)

    def _define_poll_signals(self) -> None:
        """Lets Python handle Ctrl-C, a few times a second."""
        function = self._module.function(hooks.POLL, I32, exported=True)
        # Python handles signals on its main thread alone, so each thread counts its own time: in one of a few
        # places, chosen by its identity.
        places = 61
        table = function.address_of(self._module.zeroed_words(places))
        due = table.word(function.call("pthread_self", I64) % places)
        now = nanoseconds(function, this_processor())
        function.return_if(now < due.load_atomic(), ExitStatus.DONE)
        due.store_atomic(now + _POLL_NANOSECONDS)
        with _interpreter_lock(function):
            raised = function.call("PyErr_CheckSignals", I32).differs(0)
        function.return_(raised.select(ExitStatus.RAISED, ExitStatus.DONE).resize(I32))

    def _define_call_back(self) -> None:
        function = self._module.function("streamhal_call_object", PTR, PTR, I64, PTR, exported=True)
        callback, site, slots = function.parameters
        arguments = function.call("PyTuple_New", PTR, 2)
        function.return_if(arguments.equals(0), 0)
        for place, number in enumerate((site, slots.cast("ptrtoint", I64))):
            function.call("PyTuple_SetItem", I32, arguments, place, function.call("PyLong_FromSsize_t", PTR, number))
        result = function.call("PyObject_CallObject", PTR, callback, arguments)
        function.call("Py_DecRef", VOID, arguments)
        function.return_(result)

        function = self._module.function(hooks.SITE, I32, PTR, I64, PTR, exported=True)
        with _interpreter_lock(function):
            result = call_object(*function.parameters)
            function.call("Py_DecRef", VOID, result)
        function.return_(result.equals(0).select(ExitStatus.RAISED, ExitStatus.DONE).resize(I32))

    def _define_hold(self) -> None:
        function = self._module.function("streamhal_hold", PTR, PTR, PTR, exported=True)
        runtime, owner = function.parameters
        block = memory.allocate(runtime, 0)
        with function.when(block.differs(0)):
            function.call("Py_IncRef", VOID, owner)
            block.word(memory.KEEPER).store(owner)
        function.return_(block)

        function = self._module.function(hooks.DROP, VOID, PTR)
        with _interpreter_lock(function):
            function.call("Py_DecRef", VOID, function.parameters[0])

    def _define_new_array(self) -> None:
        destructor = self._module.function("release_capsule", VOID, PTR)
        memory.release(
            destructor.call("PyCapsule_GetPointer", PTR, destructor.parameters[0], destructor.constant(0, PTR))
        )

        function = self._module.function("streamhal_new_array", PTR, PTR, PTR, PTR, I64, PTR, I64, exported=True)
        block, data, dtype, rank, dims, flags = function.parameters
        null, array_type = function.constant(0, PTR), array_type_in(function)
        function.call("Py_IncRef", VOID, dtype)
        array = function.call(
            "PyArray_NewFromDescr", PTR, array_type, dtype, rank.resize(I32), dims, null, data, flags.resize(I32), null
        )
        function.return_if(array.equals(0) | block.equals(0), array)
        capsule = function.call("PyCapsule_New", PTR, block, null, function.address_of(destructor))
        with function.when(capsule.equals(0)):
            function.call("Py_DecRef", VOID, array)
            function.return_(0)
        memory.retain(block)
        function.call("PyArray_SetBaseObject", I32, array, capsule)
        function.return_(array)


class ArrayObject:
    """The fields of a numpy array, read as numpy's own C macros read them."""

    def __init__(self, array: Value) -> None:
        fields = array.offset(object.__basicsize__)
        self.data = fields.load(PTR)
        self.rank = fields.word(1).load(I32).resize(I64)
        self.dims = fields.word(2).load(PTR)
        self.dtype = fields.word(5).load(PTR)
        self.flags = fields.word(6).load(I32)


def type_of(value: Value) -> Value:
    return value.offset(object.__basicsize__ - 8).load(PTR)


def array_type_in(function: Function) -> Value:
    function.module.declare("PyArray_Type", "@PyArray_Type = external global i8")
    return function.address_of("@PyArray_Type")


@contextmanager
def _interpreter_lock(function: Function) -> Iterator[None]:
    state = function.call("PyGILState_Ensure", I32)
    yield
    function.call("PyGILState_Release", VOID, state)
