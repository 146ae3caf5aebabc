"""`vector.print` of a value, in MLIR's custom and generic forms."""

from xdsl.dialects import vector
from xdsl.irdl import irdl_attr_definition

from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr
from xdsl_streamhal.upstream.patching import always, amend, generic_when, optional_property


@irdl_attr_definition
class PunctuationAttr(KeywordAttr):
    """What follows the printed value."""

    name = "vector.punctuation"
    KEYWORDS = ("newline",)


amend(
    vector.PrintOp,
    hints={"punctuation": optional_property(PunctuationAttr, PunctuationAttr("newline"))},
    syntax="$source `:` type($source) attr-dict",
)
generic_when(always, vector.PrintOp)
