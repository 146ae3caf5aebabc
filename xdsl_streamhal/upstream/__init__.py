"""What xDSL lacks or misreads in the IR that IREE prints. Nothing else in the package touches xDSL's internals."""

from xdsl_streamhal.upstream.failures import failing_op
from xdsl_streamhal.upstream.parser import IreeParser
from xdsl_streamhal.upstream.printer import IreePrinter
from xdsl_streamhal.upstream.reading import parse_module
from xdsl_streamhal.upstream.registry import install, mend
from xdsl_streamhal.upstream.verification import verify

__all__ = ["IreeParser", "IreePrinter", "failing_op", "install", "mend", "parse_module", "verify"]
