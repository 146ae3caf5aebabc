"""How a dialect from outside this package takes part in `stream-to-hal-inline`."""

from collections.abc import Sequence

from xdsl.dialect_interfaces import DialectInterface
from xdsl.ir import Attribute

from xdsl_streamhal.transforms.conversion import ConversionPattern


class InlineHalInterface(DialectInterface):
    """The pass asks every loaded dialect for this."""

    def patterns(self) -> Sequence[ConversionPattern]:
        """Each takes the place of ours for the same op."""
        return ()

    def convert_type(self, type_: Attribute) -> Attribute:
        """The replacement of a type, or the type itself. The stream types are converted after it."""
        return type_
