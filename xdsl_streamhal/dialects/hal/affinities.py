"""The attributes that say on which device, and on which of its queues, an op runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr, IntAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

_QUEUES_PER_DEVICE = 64


def _queue_list(queues: Iterable[int] | None) -> ArrayAttr[IntAttr] | NoneAttr:
    return NoneAttr() if queues is None else ArrayAttr(map(IntAttr, sorted(set(queues))))


class DeviceQueues(ParametrizedAttribute):
    """`<@device>` for any queue of a device, or `<@device, [0, 2]>` for some."""

    device: StringAttr
    queue_list: ArrayAttr[IntAttr] | NoneAttr

    @property
    def queues(self) -> list[int] | None:
        return None if isinstance(self.queue_list, NoneAttr) else [each.data for each in self.queue_list]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def queue() -> int:
            start, number = parser.pos, parser.parse_integer(allow_boolean=False)
            if number not in range(_QUEUES_PER_DEVICE):
                parser.raise_error(f"queues are numbered from 0 to {_QUEUES_PER_DEVICE - 1}", start)
            return number

        with parser.in_angle_brackets():
            device, has_queues = parser.parse_symbol_name(), parser.parse_optional_punctuation(",")
            queues = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, queue) if has_queues else None
        return device, _queue_list(queues)

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_symbol_name(self.device.data)
            if self.queues is not None:
                printer.print_string(f", {self.queues}")


@irdl_attr_definition
class DeviceAffinityAttr(DeviceQueues):
    """Queues of the device that a global holds."""

    name = "hal.device.affinity"

    def __init__(self, device: str, queues: Iterable[int] | None = None) -> None:
        super().__init__(StringAttr(device), _queue_list(queues))  # pyright: ignore[reportCallIssue]


@irdl_attr_definition
class DevicePromiseAttr(DeviceQueues):
    """Queues of a device whose global is declared later."""

    name = "hal.device.promise"

    def __init__(self, device: str, queues: Iterable[int] | None = None) -> None:
        super().__init__(StringAttr(device), _queue_list(queues))  # pyright: ignore[reportCallIssue]


@irdl_attr_definition
class DeviceOptimalAttr(ParametrizedAttribute):
    """Whichever of several affinities suits best at run time."""

    name = "hal.device.optimal"

    affinities: ArrayAttr[Attribute]

    def __init__(self, affinities: Iterable[Attribute]) -> None:
        super().__init__(ArrayAttr(affinities))


def device_queues(affinity: Attribute | None) -> list[DeviceQueues]:
    """All that the affinity may stand for."""
    if isinstance(affinity, DeviceOptimalAttr):
        return [each for choice in affinity.affinities for each in device_queues(choice)]
    return [affinity] if isinstance(affinity, DeviceQueues) else []
