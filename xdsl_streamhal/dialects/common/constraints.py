"""Type and attribute constraints that several dialects use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    ComplexType,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    SymbolNameConstraint,
    TensorType,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, TypeAttribute
from xdsl.irdl import AnyInt, AttrConstraint, BaseAttr, EqAttrConstraint, VarConstraint, VerificationContext
from xdsl.utils.exceptions import VerifyException

_Attr = TypeVar("_Attr", bound=Attribute, covariant=True)


@dataclass(frozen=True)
class Satisfies(AttrConstraint[_Attr]):
    """What a predicate accepts, described in words for the message."""

    description: str
    predicate: Callable[[Attribute], bool]

    def verify(self, attr: Attribute, constraint_context: VerificationContext) -> None:
        if not self.predicate(attr):
            raise VerifyException(f"expected {self.description}, but got {attr}")

    def mapping_type_vars(self, type_var_mapping: Mapping[Any, Any]) -> AttrConstraint[_Attr]:
        return self


class _Within64Bits(AnyInt):
    def verify(self, i: int, constraint_context: VerificationContext) -> None:
        if i.bit_length() > 64:
            raise VerifyException(f"the number {i} is out of range for an index")


def instance_of(description: str, classes: Any) -> Satisfies[Attribute]:
    return Satisfies(description, lambda attr: isinstance(attr, classes))


def array_of(description: str, element: type[_Attr]) -> Satisfies[ArrayAttr[_Attr]]:
    return Satisfies(
        f"an array of {description}",
        lambda attr: isinstance(attr, ArrayAttr) and all(isinstance(entry, element) for entry in attr.data),
    )


def same(constraint: AttrConstraint[_Attr]) -> VarConstraint[_Attr]:
    """All fields of an op that use this have one type."""
    return VarConstraint("T", constraint)


INDEX = BaseAttr(IndexType)
I1 = EqAttrConstraint(i1)
I32 = EqAttrConstraint(i32)
I64 = EqAttrConstraint(i64)
ANY_TYPE = instance_of("a type", TypeAttribute)
INTEGER = instance_of("an integer or index", IntegerType | IndexType)
PRIMITIVE = instance_of("an integer, index, float or complex", IntegerType | IndexType | AnyFloat | ComplexType)
LOADABLE = instance_of("a scalar or a vector", IntegerType | IndexType | AnyFloat | ComplexType | VectorType)
TENSOR = BaseAttr(TensorType)
SHAPED = instance_of("a tensor or a memref", TensorType | MemRefType)

STRING = BaseAttr(StringAttr)
SYMBOL_NAME = SymbolNameConstraint()
VISIBILITIES = ("public", "private", "nested")
VISIBILITY = Satisfies[StringAttr](
    "public, private or nested", lambda attr: isinstance(attr, StringAttr) and attr.data in VISIBILITIES
)
# xDSL gives an index any number of bits.
INDEX_ATTR = IntegerAttr.constr(INDEX, value=_Within64Bits())
BOOL_ATTR = IntegerAttr.constr(I1)
I32_ATTR = IntegerAttr.constr(I32)
I64_ATTR = IntegerAttr.constr(I64)
I64_ARRAY = DenseArrayBase.constr(I64)
INTEGERS = array_of("integers", IntegerAttr)
TYPES = array_of("types", TypeAttribute)
DICTIONARIES = array_of("dictionaries", DictionaryAttr)
