"""The cost of a command in a process of its own."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 3


@dataclass(frozen=True)
class Cost:
    seconds: float
    """Of processor time, which other work on the machine disturbs least."""
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"

    def over(self, other: Cost) -> str:
        return f"{self.seconds / other.seconds:.2f} x the time, {self.megabytes / other.megabytes:.2f} x the memory"


def cost_of(command: Sequence[str | Path]) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def best_costs(*commands: Sequence[str | Path], rounds: int = ROUNDS) -> list[Cost]:
    """The commands take turns, so that a slow minute hits them alike."""
    costs = [[cost_of(command) for command in commands] for _ in range(rounds)]
    return [min(column, key=lambda each: each.seconds) for column in zip(*costs, strict=True)]
