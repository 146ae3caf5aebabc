"""The phases of stream lowering, and a pass that verifies each."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr
from xdsl.ir import Operation, OpTrait
from xdsl.passes import ModulePass

from xdsl_streamhal.analysis.host_code import is_tensor
from xdsl_streamhal.analysis.legality import Illegal, Legality, OpPredicate, Phase
from xdsl_streamhal.dialects import flow, stream, util
from xdsl_streamhal.dialects.stream.traits import AsyncPhase, CmdPhase, MetadataOnly, Streamable, TensorPhase

LEGAL, ILLEGAL, RECURSIVELY_LEGAL = Legality


def illegal_with(trait: type[OpTrait]) -> OpPredicate:
    return lambda op: ILLEGAL if op.has_trait(trait, value_if_unregistered=False) else None


def _needs_lifetime(type_: stream.ResourceType) -> Legality:
    return ILLEGAL if type_.lifetime is stream.Lifetime.UNKNOWN else LEGAL


def _needs_execution_region(op: Operation) -> Illegal | None:
    if not op.get_trait(Streamable) or op.has_trait(MetadataOnly) or op.has_trait(CmdPhase):
        return None
    ancestor = op.parent_op()
    while ancestor is not None and not isinstance(ancestor, stream.AsyncExecuteOp):
        ancestor = ancestor.parent_op()
    return None if ancestor else Illegal(": streamable op expected to be in an execution region")


def _needs_kernels_without_results(op: Operation) -> Illegal | None:
    module = op.inner_module if isinstance(op, flow.ExecutableOp) else None
    public = (
        each
        for each in (module.ops if module else ())
        if each.get_attr_or_prop("sym_visibility") in (None, StringAttr("public"))
    )
    types = (each.get_attr_or_prop("function_type") for each in public)
    if any(isinstance(each, FunctionType) and each.outputs.data for each in types):
        return Illegal("cannot be converted to stream because it contains public functions with a result")
    return None


def _needs_dispatch(op: Operation) -> Illegal | None:
    if op.name.startswith(_PASS_TENSORS_ON) or not any(map(is_tensor, (*op.operands, *op.results))):
        return None
    return Illegal("cannot be placed: neither a dispatch nor the host can do this to a tensor")


_PASS_TENSORS_ON = (
    *("flow.", "hal.tensor.", "check.", "cf.", "arith.select", "util.global.", "util.call", "util.return"),
    *("util.optimization_barrier", "scf.if", "scf.for", "scf.while", "scf.index_switch", "scf.execute_region"),
    *("scf.yield", "scf.condition"),
)

FLOW = Phase(
    ops=dict.fromkeys(["flow.executable", "hal.executable", "stream.executable"], RECURSIVELY_LEGAL),
    predicates=[_needs_dispatch],
    op_message="illegal outside executables in the flow phase",
)
INPUT = Phase(
    ops=dict.fromkeys([util.GlobalAddressOp, util.GlobalLoadIndirectOp, util.GlobalStoreIndirectOp], ILLEGAL),
    predicates=[_needs_kernels_without_results],
)
TENSORS = Phase(
    ops=dict.fromkeys(["stream.executable", "hal.executable", "hal.executable.source"], RECURSIVELY_LEGAL),
    dialects=dict.fromkeys(["tensor", "linalg", "flow"], ILLEGAL),
)
ASYNC_RESOURCES = TENSORS.extended(predicates=[illegal_with(TensorPhase)])
ASYNC = ASYNC_RESOURCES.extended(predicates=[_needs_execution_region], types={stream.ResourceType: _needs_lifetime})
CMD = ASYNC_RESOURCES.extended(predicates=[illegal_with(AsyncPhase)], types={stream.ResourceType: _needs_lifetime})
HAL_INLINE = Phase(
    dialects={"stream": ILLEGAL},
    types=dict.fromkeys(stream.Stream.attributes, ILLEGAL),
    checks_declared_types=True,
    op_message="illegal in the inline HAL; expected to have been converted or removed",
    type_message="illegal in the inline HAL",
)


class VerifyPhasePass(ModulePass):
    """Fails with every op and type that is illegal in a phase. A subclass gives the `name` and the phase."""

    @abstractmethod
    def phase(self) -> Phase: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.phase().verify(op)


@dataclass(frozen=True)
class _VerifyBeforeCommandsPass(VerifyPhasePass):
    strict: bool = False
    """Also refuse command-phase ops, since the two memory models must not mix."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.phase().extended(predicates=[illegal_with(CmdPhase)] if self.strict else []).verify(op)


@dataclass(frozen=True)
class VerifyFlowPass(VerifyPhasePass):
    """Verifies that the host only hands tensors on, and leaves all work on them to `flow`."""

    name = "flow-verify"

    def phase(self) -> Phase:
        return FLOW


@dataclass(frozen=True)
class VerifyInputPass(VerifyPhasePass):
    """Verifies that no global is accessed through its address, and that no kernel of `flow` returns a value."""

    name = "stream-verify-input"

    def phase(self) -> Phase:
        return INPUT


@dataclass(frozen=True)
class VerifyLoweringToTensorsPass(_VerifyBeforeCommandsPass):
    """Verifies that the `tensor`, `linalg` and `flow` dialects are left only in executables."""

    name = "stream-verify-lowering-to-tensors"

    def phase(self) -> Phase:
        return TENSORS


@dataclass(frozen=True)
class VerifyLoweringToAsyncResourcesPass(_VerifyBeforeCommandsPass):
    """Verifies that tensor-phase ops are gone as well."""

    name = "stream-verify-lowering-to-async-resources"

    def phase(self) -> Phase:
        return ASYNC_RESOURCES


@dataclass(frozen=True)
class VerifyLoweringToAsyncPass(_VerifyBeforeCommandsPass):
    """Verifies that every resource has a lifetime, and that all streamable work is in execution regions."""

    name = "stream-verify-lowering-to-async"

    def phase(self) -> Phase:
        return ASYNC


@dataclass(frozen=True)
class VerifyLoweringToCmdPass(VerifyPhasePass):
    """Verifies that only command-phase work is left, on resources with lifetimes."""

    name = "stream-verify-lowering-to-cmd"

    def phase(self) -> Phase:
        return CMD


@dataclass(frozen=True)
class VerifyHalInlinePass(VerifyPhasePass):
    """Verifies that no stream op or type is left."""

    name = "hal-inline-verify"

    def phase(self) -> Phase:
        return HAL_INLINE
