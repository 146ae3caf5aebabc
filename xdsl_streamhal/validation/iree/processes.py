"""Running the user's IREE, which may crash or never end."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xdsl_streamhal.diagnostics import CallError

_PACKAGES = {"iree-compile": "iree-base-compiler", "iree-run-module": "iree-base-runtime"}
_TAIL_BYTES = 1 << 20


def find_tool(name: str) -> str:
    """On the PATH, or else beside this Python."""
    if path := shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable)):
        return path
    raise CallError(f"there is no {name} on the PATH; `pip install {_PACKAGES[name]}` provides it")


@dataclass(frozen=True)
class Ending:
    status: int | None
    """None if it was stopped for taking too long."""
    errors: Path

    @property
    def signal(self) -> int:
        """The launchers of IREE's Python packages exit with the negative status of their child."""
        if not self.status:
            return 0
        number = -self.status if self.status < 0 else 256 - self.status if self.status > 224 else self.status - 128
        return number if number in signal.valid_signals() else 0

    @property
    def tail(self) -> str:
        with open(self.errors, "rb") as file:
            file.seek(max(0, self.errors.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")


def run_tool(words: Sequence[str | Path], errors: Path, seconds: float, given: Path | None = None) -> Ending:
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    with open(given or os.devnull, "rb") as stdin, open(errors, "wb") as stderr:
        try:
            process = subprocess.Popen(
                words, stdin=stdin, stdout=subprocess.DEVNULL, stderr=stderr, env=environment, start_new_session=True
            )
        except OSError as error:
            raise CallError(f"cannot start {words[0]}: {error.strerror}") from None
        try:
            return Ending(process.wait(seconds), errors)
        except subprocess.TimeoutExpired:
            return Ending(None, errors)
        finally:
            if process.returncode is None:
                # The launcher has a child.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
