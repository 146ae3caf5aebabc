"""What a process that runs one command can do to start and end sooner.

None of this is for a program that imports the package: the settings are the whole process's.
"""

import atexit
import gc
import os

from xdsl_streamhal.codegen.cpu import Process

_OBJECTS_PER_COLLECTION = 400_000
"""More than all imports make. Those objects stay anyway, so looking through them for garbage is wasted."""
_OBJECTS_PER_COLLECTION_IN_OPT = 4_000_000
"""More than a large module has, for the same reason. Here no garbage holds on to arrays."""


def tune(command: str) -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION_IN_OPT if command == "opt" else _OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    # By default OpenBLAS's idle threads spin for a tenth of a second, on the cores that everything else needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    Process.is_short_lived = True
