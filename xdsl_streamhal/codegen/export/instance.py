"""An instance of an exported program: its layout, its runtime, and the functions that create and destroy it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto

import numpy as np

from xdsl_streamhal.codegen.abi import WORD_BYTES, BufferSlot, ExitStatus
from xdsl_streamhal.codegen.artifact import Referent
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import MAX_THREADS
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import hooks, memory, threads
from xdsl_streamhal.codegen.cpu.runtime.transfers import define_transfers
from xdsl_streamhal.codegen.export import dlpack, features
from xdsl_streamhal.codegen.export.allocation import Field, InstanceMemory, aligned_up, deallocate
from xdsl_streamhal.codegen.export.machines import Platform
from xdsl_streamhal.codegen.export.messages import Messages, parts_of
from xdsl_streamhal.codegen.export.program import EntryPoint, FrozenProgram
from xdsl_streamhal.codegen.export.variables import Variables
from xdsl_streamhal.codegen.export.weights import FINGERPRINT_BYTES, Image, aligned
from xdsl_streamhal.data.allocation import ALIGNMENT

FAILED = 1
WEIGHTS, FINGERPRINT = "streamhal_weights", "streamhal_fingerprint"
"""The symbols of the built-in image, and of the hash that any image must start with. `linking` defines them."""


class _Option(IntEnum):
    """The fields of the options, each as wide as a pointer."""

    THREADS = 0
    ALLOCATE = auto()
    DEALLOCATE = auto()
    ALLOCATOR_CONTEXT = auto()
    ARENA = auto()
    ARENA_SIZE = auto()
    WEIGHTS = auto()
    WEIGHTS_SIZE = auto()


def is_unusable(program: Value) -> Value:
    return program.function.call("failure_of", PTR, program).differs(0)


class InstanceCode:
    """Writes the runtime into its module. `finish` adds the rest, once all messages are known."""

    def __init__(self, program: FrozenProgram, platform: Platform, image: Image, name: str) -> None:
        self.module, self.processor = Module(), platform.baseline
        self.messages = Messages(self.module)
        self._program, self._platform, self._image, self._name = program, platform, image, name
        self._words = len(Field)
        self._memory = InstanceMemory(self.module, self.processor, self._words)
        self._reserve(self._memory.words)
        self._threads = None
        if self.processor.has_system:
            self._threads = threads.ThreadPool(self.module, self.processor, self._reserve(threads.ThreadPool.WORDS))
        else:
            threads.define_single_thread(self.module)
        define_transfers(self.module)
        dlpack.TensorFunctions(self.module, self.processor, self.messages)

        self._variables = Variables(program.snapshot, image)
        self._cells = {name: self._reserve(len(each.slots)) for name, each in program.snapshot.variables.items()}
        # Functions with the same code may still differ in their constants and their lines.
        self._owners = [each.translation for each in program.entry_points]
        hosts = {each.compiled.symbol for each in program.entry_points}
        self._kernels = {symbol: each for symbol, each in program.translations.items() if symbol not in hosts}
        self._environments = {
            id(each): self._reserve(len(each.environment)) for each in (*self._owners, *self._kernels.values())
        }
        self._contexts = self._reserve(2 * len(program.entry_points))
        self._kept = defaultdict(list)
        for key in image.kept:
            self._kept[key.symbol, key.word].append(key)
        self._tables = {head: self._reserve(2 * len(keys) + 2) for head, keys in self._kept.items()}
        self._define_hooks()
        self._define_kept_tables()

    def _reserve(self, words: int) -> int:
        self._words += words
        return self._words - words

    @property
    def layout(self) -> str:
        """All that an instance takes from its image, and from where."""
        environments = [each.environment for each in self._owners]
        return repr((environments, self._image.constants, self._image.kept, self._variables.layout))

    def environment(self, entry: EntryPoint) -> int:
        return self._environments[id(entry.translation)]

    def lack_of_memory(self, program: Value) -> Value:
        causes = (self.messages.cause(program.function, each) for each in ("the arena is full", "out of memory"))
        return program.word(Field.ARENA).load(PTR).differs(0).select(*causes)

    def finish(self, has_weights: bool) -> int:
        """Gives what an instance takes of an arena."""
        buffer_bytes = self.messages.buffer_bytes
        error_word = self._reserve(-(-buffer_bytes // WORD_BYTES))
        variables_at = aligned(self._words * WORD_BYTES)
        size = variables_at + self._variables.size
        self._define_fill(variables_at)
        self._define_create(size, has_weights)
        self._define_destroy()
        self._define_error(error_word)
        self.messages.finish(error_word)
        return size + ALIGNMENT - 1

    # What compiled code calls

    def _define_hooks(self) -> None:
        self.module.function(hooks.POLL, I32, exported=True).return_(ExitStatus.DONE)
        self.module.function(hooks.DROP, VOID, PTR)
        function = self.module.function(hooks.SITE, I32, PTR, I64, PTR, exported=True)
        context, number, _ = function.parameters
        program, row = context.load(PTR), context.word(1).load(PTR).offset(number * 2, I32)
        place, cause = (self.messages.at(row.offset(each, I32).load(I32)) for each in range(2))
        ran_out = program.word(Field.RAN_OUT).load(I1)
        self.messages.report(program, place, ran_out.select(self.lack_of_memory(program), cause))
        function.return_(ExitStatus.RAISED)
        self._site_tables = [
            self.module.constant_bytes(np.array([*self._site_offsets(entry)], "<u4").tobytes(), alignment=4)
            for entry in self._program.entry_points
        ]

    def _site_offsets(self, entry: EntryPoint) -> Iterator[int]:
        for site in entry.compiled.sites:
            yield from map(self.messages.offset, parts_of(site.error), (False, True))

    def _define_kept_tables(self) -> None:
        """In place of a list there is a table of keys and blocks. It was filled at export, and has no room for more."""
        function = self.module.function("streamhal_find_kept", PTR, PTR, PTR, exported=True)
        head, key = function.parameters
        row = function.variable(head.load(PTR))
        function.return_if(row.get().equals(0), 0)
        with function.repeat():
            block = row.get().word(1).load(PTR)
            function.return_if(block.equals(0) | row.get().load(PTR).equals(key), block)
            row.set(row.get().word(2))
        memory.release(self.module.function("streamhal_keep", VOID, PTR, PTR, PTR, exported=True).parameters[2])

    # Creation

    def _define_fill(self, variables_at: int) -> None:
        """Fills the environments and the globals of a zeroed instance."""
        function = self.module.function("fill_instance", VOID, PTR, PTR)
        function.is_glue = True
        program, image = function.parameters
        for number, (entry, sites) in enumerate(zip(self._program.entry_points, self._site_tables, strict=True)):
            context = program.word(self._contexts + 2 * number)
            context.store(program)
            context.word(1).store(function.address_of(sites))
            for word, (referent, name) in enumerate(entry.translation.environment, self.environment(entry)):
                value = context if referent is Referent.CONTEXT else self._referent(program, image, referent, name)
                program.word(word).store(value)
        for kernel in self._kernels.values():
            for word, (referent, _) in enumerate(kernel.environment, self._environments[id(kernel)]):
                if referent is Referent.RUNTIME:
                    program.word(word).store(program)
                elif referent is Referent.PACKED:
                    memory.close_list(program.word(word))
        for (symbol, word), keys in self._kept.items():
            table = program.word(self._tables[symbol, word])
            program.word(self._environments[id(self._kernels[symbol])] + word).store(table)
            for row, key in enumerate(keys):
                sources = (image.offset(self._image.constants[name] + start) for name, start in key.sources)
                table.word(2 * row).store(memory.key_of([each.cast("ptrtoint", I64) for each in sources]))
                table.word(2 * row + 1).store(image.offset(self._image.kept[key] - memory.HEADER_BYTES))
        cells = {name: program.word(word) for name, word in self._cells.items()}
        self._variables.fill(cells, program.offset(variables_at), image)

    def _referent(self, program: Value, image: Value, referent: Referent, name: str) -> Value:
        match referent:
            case Referent.CONSTANT:
                return image.offset(self._image.constants[name])
            case Referent.GLOBAL:
                return program.word(self._cells[name])
            case Referent.ENTRY:
                symbol = self._program.functions[name].symbol
                self.module.declare(symbol, f"declare i32 @{symbol}(ptr, ptr)")
                return program.function.address_of(f"@{symbol}")
            case Referent.ENVIRONMENT:
                return program.word(self._environments[id(self._kernels[self._program.functions[name].symbol])])
            case _:
                assert referent is Referent.RUNTIME
                return program

    def _define_create(self, size: int, has_weights: bool) -> None:
        function = self.module.function(f"{self._name}_create", I32, PTR, PTR, exported=True)
        (given, result), size_type = function.parameters, self.processor.size_type
        function.return_if(result.equals(0), FAILED)

        def fail_if(condition: Value, cause: str | Value) -> None:
            with function.when(condition):
                result.store(self._failure(function, cause) if isinstance(cause, str) else cause)
                function.return_(FAILED)

        fail_if((lack := function.call("missing_feature", PTR)).differs(0), lack)
        defaults = self.module.constant_bytes(bytes(len(_Option) * size_type.bits // 8), alignment=WORD_BYTES)
        options = given.equals(0).select(function.address_of(defaults), given)
        fields = {each: options.offset(each, size_type) for each in _Option}
        allocate, free, context, arena, weights = (
            fields[each].load(PTR)
            for each in (
                _Option.ALLOCATE,
                _Option.DEALLOCATE,
                _Option.ALLOCATOR_CONTEXT,
                _Option.ARENA,
                _Option.WEIGHTS,
            )
        )
        count, has_arena = fields[_Option.THREADS].load(I32), arena.differs(0)
        most = MAX_THREADS if self._threads else 1
        fail_if(count.compare("ugt", most), f"threads must be 0 to {most}")
        fail_if(
            (allocate.equals(0) ^ free.equals(0)) | (has_arena & allocate.differs(0)),
            "give allocate and deallocate, or an arena",
        )
        image = self._image_at(weights, fields[_Option.WEIGHTS_SIZE].load(size_type), has_weights)
        fail_if(image.equals(0), "the weights are missing, or are not this program's")

        start, arena_size = function.variable(arena), fields[_Option.ARENA_SIZE].load(size_type)
        fail_if(has_arena & arena_size.compare("ult", size + ALIGNMENT - 1), "the arena is too small")
        allocate, free = (
            each.equals(0).select(function.address_of(f"@default_{name}"), each)
            for name, each in (("allocate", allocate), ("deallocate", free))
        )
        with function.when(~has_arena):
            start.set(function.call(allocate, PTR, context, function.constant(size + ALIGNMENT - 1, size_type)))
        fail_if(start.get().equals(0), "out of memory")
        program = aligned_up(start.get())
        function.set_bytes(program, 0, size)
        words: dict[Field, Operand] = {
            **dict.fromkeys((Field.ARENA, Field.ARENA_TOP), has_arena.select(program.offset(size), 0)),
            Field.ARENA_END: arena.offset(arena_size),
            Field.ALLOCATE: allocate,
            Field.DEALLOCATE: free,
            Field.ALLOCATOR_CONTEXT: context,
            Field.OWN_MEMORY: start.get(),
        }
        for word, value in words.items():
            program.word(word).store(value)
        if self._threads:
            # The stacks of threads would lie outside an arena.
            default = has_arena.select(1, threads.usable_cores(function))
            self._threads.reset(program, count.equals(0).select(default, count.resize(I64)))
        function.call("fill_instance", VOID, program, image)
        result.store(program)
        function.return_(0)

    def _image_at(self, weights: Value, size: Value, has_weights: bool) -> Value:
        """The caller's image if it is the right one, the built-in one if the caller has none, and else null."""
        function = weights.function
        for symbol in (FINGERPRINT, WEIGHTS)[: 1 + has_weights]:
            self.module.declare(symbol, f"@{symbol} = external global i8")
        image = function.variable(function.address_of(f"@{WEIGHTS}") if has_weights else weights.like(0))
        with function.when(weights.differs(0)):
            image.set(0)
            with function.when(size.resize(I64).compare("uge", self._image.size)):
                wanted, length = function.address_of(f"@{FINGERPRINT}"), size.like(FINGERPRINT_BYTES)
                image.set(function.call("memcmp", I32, weights, wanted, length).equals(0).select(weights, 0))
        return image.get()

    def _failure(self, function: Function, cause: str) -> Value:
        return function.address_of(self.module.constant_bytes(f"error: {cause}\0".encode(), alignment=1))

    # The other functions of the interface

    def _define_destroy(self) -> None:
        function = self.module.function(f"{self._name}_destroy", VOID, PTR, exported=True)
        (program,) = function.parameters
        function.return_if(is_unusable(program))
        for name, word in self._cells.items():
            if len(self._program.snapshot.variables[name].slots) > BufferSlot.OWNER:
                memory.release(program.word(word + BufferSlot.OWNER).load(PTR))
        if self._threads:
            self._threads.stop(program)
        with function.when(program.word(Field.ARENA).load(PTR).equals(0)):
            self._memory.trim(program)
            deallocate(program, program.word(Field.OWN_MEMORY).load(PTR))

        function = self.module.function(f"{self._name}_release", VOID, PTR, PTR, exported=True)
        program, tensor = function.parameters
        with function.when(~is_unusable(program) & tensor.differs(0)):
            dlpack.release_output(tensor)

    def _define_error(self, error_word: int) -> None:
        function = self.module.function("missing_feature", PTR)
        for feature, is_present in features.presence(function, self._platform.optional):
            lack = f"this CPU lacks {feature}, and {self._name} was exported for {self._platform.cpu}"
            function.return_if(~is_present, self._failure(function, lack))
        function.return_(0)

        function = self.module.function("failure_of", PTR, PTR)
        (program,) = function.parameters
        with function.when(program.equals(0)):
            lack = function.call("missing_feature", PTR)
            function.return_(lack.equals(0).select(self._failure(function, "the instance is NULL"), lack))
        function.return_(program.word(Field.FAILURE).load(I8).equals(0).select(0, program))

        function = self.module.function(f"{self._name}_error", PTR, PTR, exported=True)
        (program,) = function.parameters
        failure = function.call("failure_of", PTR, program)
        function.return_(failure.equals(0).select(program.word(error_word), failure))
