"""`stream-refine-lifetimes`: each `!stream.resource<*>` learns how long it lives and who else sees it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue, Use
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import ReturnLike

from xdsl_streamhal.analysis.host_code import host_blocks, host_functions, host_steps
from xdsl_streamhal.analysis.resources.calls import callee_of
from xdsl_streamhal.analysis.resources.storage import is_resource, is_work, overwritten_by, viewed_resource
from xdsl_streamhal.analysis.resources.uses import successors_of
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.dialects.stream.types import Lifetime, ResourceType, lifetime_of
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.stream.sized import sized_for


@dataclass(eq=False)
class _Kin:
    """Values, globals and places in signatures that have one lifetime."""

    lifetime: Lifetime = Lifetime.UNKNOWN
    is_computed: bool = False
    members: list[Hashable] = field(default_factory=list[Hashable])


class _Lifetimes:
    """Memory keeps its lifetime wherever it is handed. Where the receiver has another, it gets a copy."""

    def __init__(self, module: ModuleOp) -> None:
        self._kin: dict[Hashable, _Kin] = {}
        self._handovers: list[tuple[Use, Hashable]] = []
        self._values: list[SSAValue] = []
        self._globals = [op for op in module.ops if isinstance(op, util.GlobalOp) and isinstance(op.type, ResourceType)]
        self._functions = host_functions(module)

    def of(self, member: Hashable) -> _Kin:
        if member not in self._kin:
            known = lifetime_of(member) if isinstance(member, SSAValue) else Lifetime.UNKNOWN
            self._kin[member] = _Kin(member if isinstance(member, Lifetime) else known, members=[member])
        return self._kin[member]

    def join(self, one: Hashable, other: Hashable) -> None:
        small, large = sorted((self.of(one), self.of(other)), key=lambda kin: len(kin.members))
        if small is not large:
            large.lifetime = small.lifetime if large.lifetime is Lifetime.UNKNOWN else large.lifetime
            large.is_computed |= small.is_computed
            large.members += small.members
            self._kin.update(dict.fromkeys(small.members, large))

    def fix(self, member: Hashable, lifetime: Lifetime) -> None:
        if self.of(member).lifetime is Lifetime.UNKNOWN:
            self.of(member).lifetime = lifetime

    def gather(self) -> None:
        for variable in self._globals:
            assert isinstance(variable.type, ResourceType)
            self.fix(symbol_name(variable), variable.type.lifetime)
            self.fix(symbol_name(variable), Lifetime.VARIABLE if variable.is_mutable else Lifetime.CONSTANT)
        for function in self._functions:
            for place, type_ in _signature(function):
                if isinstance(type_, ResourceType):
                    self.fix(place, type_.lifetime)
                    self.fix(place, Lifetime.UNKNOWN if function.regions[0].blocks else Lifetime.EXTERNAL)
            for block in host_blocks(function):
                self._values += filter(is_resource, block.args)
            for argument in filter(is_resource, entry.args if (entry := function.regions[0].first_block) else ()):
                self.join(argument, (symbol_name(function), "argument", argument.index))
            for op in host_steps(function):
                self._gather_results(op)
                uses = (Use(op, place) for place, each in enumerate(op.operands) if is_resource(each))
                self._handovers += [(use, receiver) for use in uses if (receiver := self._receiver(use, function))]

    def _gather_results(self, op: Operation) -> None:
        for result in filter(is_resource, op.results):
            self._values.append(result)
            if isinstance(op, stream.TensorImportOp):
                self.fix(result, Lifetime.EXTERNAL)
            elif isinstance(op, stream.AsyncConstantOp):
                self.fix(result, Lifetime.CONSTANT)
            elif isinstance(op, util.GlobalLoadOp):
                self.join(result, op.global_.string_value())
            elif isinstance(op, stream.AsyncSliceOp):
                self.join(result, op.source)
            elif callee := callee_of(op):
                self.join(result, (callee.string_value(), "result", result.index))
            elif not isinstance(op, stream.AsyncCastOp) and (same := viewed_resource(result) or overwritten_by(result)):
                self.join(result, same)
            else:
                self.of(result).is_computed |= is_work(op)

    def _receiver(self, use: Use, function: Operation) -> Hashable | None:
        op = use.operation
        if isinstance(op, stream.TensorExportOp):
            return Lifetime.EXTERNAL
        if isinstance(op, util.GlobalStoreOp):
            return op.global_.string_value()
        if isinstance(op, stream.AsyncCastOp | arith.SelectOp):
            return op.result
        if callee := callee_of(op):
            return callee.string_value(), "argument", use.index
        if op.parent_op() is function and (op.has_trait(ReturnLike) or op.name == "func.return"):
            return symbol_name(function), "result", use.index
        first, *others = (None if op.name.startswith("stream.") else successors_of(use)) or [None]
        for other in others:
            self.join(first, other)
        return first

    def settle(self) -> list[tuple[Use, Hashable]]:
        """Gives the handovers that need a copy. What is exported or stored decides first, and constants last."""

        def priority(handover: tuple[Use, Hashable]) -> tuple[bool, bool]:
            giver, receiver = self.of(_given(handover[0])), self.of(handover[1])
            return giver.lifetime is Lifetime.CONSTANT, receiver.lifetime is Lifetime.UNKNOWN

        copies = []
        for use, receiver in sorted(self._handovers, key=priority):
            giver, taker = self.of(_given(use)), self.of(receiver)
            if giver.lifetime is Lifetime.CONSTANT and taker.is_computed:
                self.fix(receiver, Lifetime.TRANSIENT)
            if len({giver.lifetime, taker.lifetime} - {Lifetime.UNKNOWN}) > 1:
                copies.append((use, receiver))
            else:
                self.join(_given(use), receiver)
        return copies

    def type_of(self, member: Hashable) -> ResourceType:
        self.fix(member, Lifetime.TRANSIENT)
        return ResourceType(self.of(member).lifetime)

    def rewrite(self, copies: Sequence[tuple[Use, Hashable]]) -> None:
        wanted = [(use, self.type_of(receiver).lifetime) for use, receiver in copies]
        for value in self._values:
            if (type_ := self.type_of(value)) != value.type:
                Rewriter.replace_value_with_new_type(value, type_)
        for use, lifetime in wanted:
            builder = builder_at(use.operation)
            copy = stream.AsyncCloneOp(sized_for(use.operation, _given(use), builder), lifetime)
            use.operation.operands[use.index] = builder.insert(copy).result
        for variable in self._globals:
            variable.properties["type"] = self.type_of(symbol_name(variable))
        for function in self._functions:
            if signature := [*_signature(function)]:
                types = [
                    (at[1], self.type_of(at) if isinstance(each, ResourceType) else each) for at, each in signature
                ]
                lists = ([each for role, each in types if role == wanted] for wanted in ("argument", "result"))
                function.properties["function_type"] = FunctionType.from_lists(*lists)
            for op in host_steps(function):
                if isinstance(op, stream.AsyncCastOp):
                    Rewriter.replace_op(op, [], [op.source])


def _given(use: Use) -> SSAValue:
    return use.operation.operands[use.index]


def _signature(function: Operation) -> Iterator[tuple[tuple[str, str, int], Attribute]]:
    if isinstance(type_ := function.properties.get("function_type"), FunctionType):
        for role, types in (("argument", type_.inputs), ("result", type_.outputs)):
            yield from (((symbol_name(function), role, place), each) for place, each in enumerate(types))


@dataclass(frozen=True)
class RefineLifetimesPass(ModulePass):
    """What crosses the module's edge is external, what a global holds constant or variable, the rest transient."""

    name = "stream-refine-lifetimes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lifetimes = _Lifetimes(op)
        lifetimes.gather()
        lifetimes.rewrite(lifetimes.settle())
