"""Telling that two functions are the same but for their names and locations."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Attribute, Block, Operation, SSAValue

_NAMES = ("sym_name", "function_ref")


class Fingerprints:
    """Attributes go by their text, which unlike `==` tells 0.0 from -0.0 and one NaN from another."""

    def __init__(self) -> None:
        self._texts: dict[int, tuple[Attribute, str]] = {}

    def _text(self, attribute: Attribute) -> str:
        if (found := self._texts.get(id(attribute))) is None:
            found = self._texts[id(attribute)] = attribute, str(attribute)
        return found[1]

    def of(self, root: Operation) -> str:
        return "\n".join(self._lines(root))

    def _lines(self, root: Operation) -> Iterator[str]:
        numbers: dict[SSAValue | Block, int] = {}

        def number(item: SSAValue | Block) -> str:
            return str(numbers.setdefault(item, len(numbers)))

        def defined(value: SSAValue) -> str:
            return f"{number(value)}:{self._text(value.type)}"

        for op in root.walk():
            entries = (each for table in (op.properties, op.attributes) for each in table.items())
            named = (f"{name}={self._text(each)}" for name, each in entries if op is not root or name not in _NAMES)
            place = "" if op is root or op.parent is None else number(op.parent)
            yield " ".join(
                [place, op.name, *map(number, (*op.operands, *op.successors)), *map(defined, op.results), *named]
            )
            for region in op.regions:
                yield "; ".join(" ".join([number(block), *map(defined, block.args)]) for block in region.blocks)
