"""The enumerations that choose a named op's scalar functions."""

from xdsl.irdl import irdl_attr_definition

from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr
from xdsl_streamhal.upstream.linalg.scalars import ARITY


@irdl_attr_definition
class TypeFnAttr(KeywordAttr):
    """How inputs are converted to the type of the output."""

    name = "linalg.type_fn"
    KEYWORDS = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(KeywordAttr):
    """The function that a `linalg.elementwise` applies."""

    name = "linalg.elementwise_kind"
    KEYWORDS = tuple(ARITY)
