"""Names that older releases of IREE used. Reading one gives today's op or type."""

from xdsl.ir import Attribute, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import IRDLOperation

from xdsl_streamhal.dialects.common.operation import IreeOp


def renamed_op(old_name: str, op_type: type[IreeOp]) -> type[Operation]:
    members = {"parse": op_type.parse, "create": op_type.create, "get_irdl_definition": op_type.get_irdl_definition}
    return type(op_type.__name__, (IRDLOperation,), {"name": old_name, **members})


def renamed_type(old_name: str, new_type: type[ParametrizedAttribute]) -> type[Attribute]:
    members = {"parse_parameters": new_type.parse_parameters, "new": new_type.new}
    return type(new_type.__name__, (ParametrizedAttribute, TypeAttribute), {"name": old_name, **members})
