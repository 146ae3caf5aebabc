"""The base class of `util` ops."""

from xdsl.irdl import traits_def

from xdsl_streamhal.dialects.common.operation import IreeOp
from xdsl_streamhal.dialects.common.traits import FoldedBy


class UtilOp(IreeOp):
    """An op of the `util` dialect."""

    traits = traits_def(FoldedBy("util.folding"))
