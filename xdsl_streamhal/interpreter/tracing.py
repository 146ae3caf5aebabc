"""What trace ops print."""

import sys
from collections.abc import Sequence
from typing import IO

from xdsl_streamhal.data.host_arrays import for_caller
from xdsl_streamhal.data.notation import format_array
from xdsl_streamhal.interpreter.buffers import Window


def print_trace(key: str, windows: Sequence[Window], file: IO[str] | None) -> None:
    arrays = [format_array(for_caller(window.read(), window.element), window.element) for window in windows]
    print(f"=== {key} ===", *arrays, "", sep="\n", file=file or sys.stderr)
