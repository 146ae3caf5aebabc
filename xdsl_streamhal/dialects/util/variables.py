"""Globals and their uses."""

from collections.abc import Set

from xdsl.dialects.builtin import (
    FlatSymbolRefAttrConstr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryReadEffect, MemoryWriteEffect, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.arguments import flag
from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.dialects.common.constraints import ANY_TYPE, SYMBOL_NAME, VISIBILITY
from xdsl_streamhal.dialects.common.directives import Directive, Visibility
from xdsl_streamhal.dialects.common.operation import SizeAwareType, op_definition
from xdsl_streamhal.dialects.common.phrases import write
from xdsl_streamhal.dialects.util.base import UtilOp
from xdsl_streamhal.dialects.util.types import PtrType
from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.syntax import shapes_may_match


def _can_hold(stored: Attribute, accessed: Attribute) -> bool:
    if isinstance(stored, TensorType) and isinstance(accessed, TensorType):
        return shapes_may_match(stored.get_shape(), accessed.get_shape())
    if isinstance(stored, SizeAwareType):
        return stored.accepts(accessed)
    return stored == accessed or isinstance(stored, UnrankedTensorType) or isinstance(accessed, UnrankedTensorType)


class TypeOrValue(Directive):
    """`: type`, `= value`, or both where the value's own type differs."""

    type: AttributeVariable
    value: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else None
        if parser.parse_optional_punctuation("="):
            value = parser.parse_attribute()
            self.value.set(state, value)
            type = type_of(value) if type is None else type
        if type is None:
            parser.raise_error("expected the global's type, or an initial value that has a type")
        self.type.set(state, type)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        type, value = self.type.get(op), self.value.get(op)
        if value is None:
            write(printer, ": T", type)
        elif type_of(value) == type:
            write(printer, "= A", value)
        else:
            write(printer, ": T = A", type, value)


@op_definition
class GlobalOp(UtilOp):
    """A variable of the module."""

    name = "util.global"

    sym_visibility = opt_prop_def(VISIBILITY)
    sym_name = prop_def(SYMBOL_NAME)
    type = prop_def(ANY_TYPE)
    is_mutable = opt_prop_def(UnitAttr)
    initial_value = opt_prop_def()
    inlining_policy = opt_prop_def()

    traits = traits_def(SymbolOpInterface())
    custom_directives = (Visibility, TypeOrValue)
    assembly_format = """custom<Visibility>($sym_visibility) (`mutable` $is_mutable^)? $sym_name attr-dict
        custom<TypeOrValue>($type, $initial_value)"""

    def __init__(
        self,
        name: str,
        type: Attribute,
        initial_value: Attribute | None = None,
        *,
        is_mutable: bool = False,
        visibility: str = "private",
    ) -> None:
        properties = {
            "sym_visibility": StringAttr(visibility),
            "sym_name": StringAttr(name),
            "type": type,
            "is_mutable": UnitAttr() if is_mutable else None,
            "initial_value": initial_value,
        }
        super().__init__(properties=properties)

    def verify_(self) -> None:
        if self.initial_value is not None and (given := type_of(self.initial_value)) is not None:
            # A resource's initial value is the tensor that it holds.
            fits = isinstance(self.type, SizeAwareType) or _can_hold(self.type, given)
            self.require(fits, f"has the type {self.type}, but an initial value of type {given}")


class _GlobalUse(UtilOp):
    global_ = prop_def(FlatSymbolRefAttrConstr, prop_name="global")

    def require_global(self, accessed: Attribute) -> None:
        target = find_symbol(self, self.global_)
        if not isinstance(target, GlobalOp):
            raise VerifyException(f"'{self.name}' op undefined global: {self.global_}")
        if not _can_hold(target.type, accessed):
            raise VerifyException(f"'{self.name}' op uses {self.global_} as {accessed}, but it is {target.type}")


class _ReadsUnlessImmutable(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return set() if "is_immutable" in op.properties else MemoryReadEffect.get_effects(op)


@op_definition
class GlobalLoadOp(_GlobalUse):
    """The value of a global."""

    name = "util.global.load"

    is_immutable = opt_prop_def(UnitAttr)
    result = result_def()

    traits = traits_def(_ReadsUnlessImmutable())
    assembly_format = "(`immutable` $is_immutable^)? $global attr-dict `:` type($result)"

    def __init__(self, name: str, type: Attribute) -> None:
        super().__init__(result_types=[type], properties={"global": SymbolRefAttr(name)})

    def verify_(self) -> None:
        self.require_global(self.result.type)


@op_definition
class GlobalStoreOp(_GlobalUse):
    """Sets a global."""

    name = "util.global.store"

    value = operand_def()

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $global attr-dict `:` type($value)"

    def __init__(self, value: SSAValue, name: str) -> None:
        super().__init__(operands=[value], properties={"global": SymbolRefAttr(name)})

    def verify_(self) -> None:
        self.require_global(self.value.type)


@op_definition
class GlobalAddressOp(_GlobalUse):
    """A pointer to a global."""

    name = "util.global.address"

    is_immutable = opt_prop_def(UnitAttr)
    result = result_def(PtrType)

    traits = traits_def(Pure())
    assembly_format = "(`immutable` $is_immutable^)? $global attr-dict `:` type($result)"

    def __init__(self, name: str, type: Attribute, *, is_immutable: bool = False) -> None:
        super().__init__(
            result_types=[PtrType(type)], properties={"global": SymbolRefAttr(name), "is_immutable": flag(is_immutable)}
        )

    def verify_(self) -> None:
        self.require_global(self.result.type.target_type)


def _require_pointee(op: UtilOp, pointer: SSAValue, accessed: Attribute) -> None:
    assert isinstance(pointer.type, PtrType)
    op.require(_can_hold(pointer.type.target_type, accessed), f"uses a {pointer.type} as {accessed}")


@op_definition
class GlobalLoadIndirectOp(UtilOp):
    """The value of the global that a pointer names."""

    name = "util.global.load.indirect"

    global_ = operand_def(PtrType)
    is_immutable = opt_prop_def(UnitAttr)
    result = result_def()

    traits = traits_def(_ReadsUnlessImmutable())
    assembly_format = "(`immutable` $is_immutable^)? $global_ attr-dict `:` type($global_) `->` type($result)"

    def __init__(self, pointer: SSAValue, *, is_immutable: bool = False) -> None:
        assert isinstance(pointer.type, PtrType)
        super().__init__(
            operands=[pointer], result_types=[pointer.type.target_type], properties={"is_immutable": flag(is_immutable)}
        )

    def verify_(self) -> None:
        _require_pointee(self, self.global_, self.result.type)


@op_definition
class GlobalStoreIndirectOp(UtilOp):
    """Sets the global that a pointer names."""

    name = "util.global.store.indirect"

    value = operand_def()
    global_ = operand_def(PtrType)

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$value `,` $global_ attr-dict `:` type($value) `->` type($global_)"

    def __init__(self, value: SSAValue, pointer: SSAValue) -> None:
        super().__init__(operands=[value, pointer])

    def verify_(self) -> None:
        _require_pointee(self, self.global_, self.value.type)
