"""Names of stream ops in older releases of IREE, which had parameter ops only in the command phase."""

from xdsl_streamhal.dialects.common.renaming import renamed_op
from xdsl_streamhal.dialects.stream.command_parameters import (
    CmdParameterGatherOp,
    CmdParameterLoadOp,
    CmdParameterReadOp,
    CmdParameterScatterOp,
    CmdParameterWriteOp,
)

OLDER_OPS = [
    renamed_op(op_type.name.replace(".cmd.", "."), op_type)
    for op_type in (
        CmdParameterLoadOp,
        CmdParameterReadOp,
        CmdParameterWriteOp,
        CmdParameterGatherOp,
        CmdParameterScatterOp,
    )
]
