"""What the phase verifiers and the schedulers need to know about a stream op."""

from enum import IntFlag
from typing import NamedTuple, Self

from xdsl.ir import SSAValue
from xdsl.traits import OpTrait


class TensorPhase(OpTrait):
    """The op works on values with shapes."""


class AsyncPhase(OpTrait):
    """The op works on values that are sized byte ranges."""


class CmdPhase(OpTrait):
    """The op works on explicit memory."""


class Streamable(OpTrait):
    """The op runs on a device, so scheduling moves it into an execution region."""


class MetadataOnly(OpTrait):
    """The streamable op moves no data, so it may stay outside an execution region."""


class NeedsAffinity(OpTrait):
    """The op must know its device, by itself or from an op around it."""


class Access(IntFlag):
    """How an op uses a range. These are the values in `resource_accesses`."""

    READ = 1
    WRITE = 2


class AccessRange(NamedTuple):
    """Bytes of a resource that an op reads or writes. A `start` of None is zero."""

    access: Access
    resource: SSAValue
    resource_size: SSAValue
    start: SSAValue | None
    end: SSAValue
    length: SSAValue

    @classmethod
    def whole(cls, access: Access, resource: SSAValue, size: SSAValue) -> Self:
        return cls(access, resource, size, None, size, size)
