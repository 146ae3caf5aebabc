"""Bit sets, which are integers in the IR and names joined by `|` in its custom syntax."""

from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, IntegerType, i32, i64
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.directives import Directive


class Flags(Directive):
    """`"HostVisible|DeviceLocal"`, or one name without quotes."""

    NAMES: ClassVar[dict[str, int]]
    TYPE: ClassVar[IntegerType] = i32

    flags: AttributeVariable

    @classmethod
    def read(cls, parser: AttrParser) -> int:
        start = parser.pos
        bits = 0
        for name in (parser.parse_optional_identifier() or parser.parse_str_literal()).split("|"):
            if name.strip() not in ("None", *cls.NAMES):
                parser.raise_error(f"expected None or flags out of {', '.join(cls.NAMES)}", start)
            bits |= cls.NAMES.get(name.strip(), 0)
        return bits

    @classmethod
    def spelled(cls, flags: int) -> str:
        return "|".join(name for name, bits in cls.NAMES.items() if flags & bits == bits) or "None"

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.flags.set(state, IntegerAttr(self.read(parser), self.TYPE))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        flags = self.flags.get(op)
        assert isinstance(flags, IntegerAttr)
        printer.print_string_literal(self.spelled(flags.value.data))


class DescriptorFlags(Flags):
    """A binding may have none, not even `None`."""

    NAMES = {"ReadOnly": 0x1, "Indirect": 0x2}

    def is_anchorable(self) -> bool:
        return True

    def is_present(self, op: IRDLOperation) -> bool:
        return self.flags.is_present(op)


class LayoutFlags(Flags):
    NAMES = {"Indirect": 0x1}


class FenceFlags(Flags):
    NAMES = {"Reserved": 0x1}
    TYPE = i64


class MemoryTypes(Flags):
    NAMES = {
        "Optimal": 0x1,
        "HostVisible": 0x2,
        "HostCoherent": 0x4,
        "HostCached": 0x8,
        "HostLocal": 0x46,
        "DeviceVisible": 0x10,
        "DeviceLocal": 0x30,
    }


class BufferUsages(Flags):
    NAMES = {
        "TransferSource": 0x1,
        "TransferTarget": 0x2,
        "Transfer": 0x3,
        "DispatchIndirectParameters": 0x100,
        "DispatchUniformRead": 0x200,
        "DispatchStorageRead": 0x400,
        "DispatchStorageWrite": 0x800,
        "DispatchStorage": 0xC00,
        "DispatchImageRead": 0x1000,
        "DispatchImageWrite": 0x2000,
        "DispatchImage": 0x3000,
        "SharingExport": 0x10000,
        "SharingReplicate": 0x20000,
        "SharingConcurrent": 0x40000,
        "SharingImmutable": 0x80000,
        "MappingScoped": 0x1000000,
        "MappingPersistent": 0x2000000,
        "MappingOptional": 0x4000000,
        "MappingAccessRandom": 0x8000000,
        "MappingAccessSequentialWrite": 0x10000000,
        "Mapping": 0x9000000,
    }
