"""How `sim` scales with the number of dispatches, and what it costs over the plain interpreter.

python benchmarks/simulator.py [DUMP [SCOPE=PARAMETERS]]
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

from processes import ROUNDS, Cost
from schedules import schedule

import xdsl_streamhal as sh


def mean_seconds(function: Callable[..., object], inputs: list[object]) -> float:
    """Over a few seconds, so that a short call meets as much of the machine's noise as a long one."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 3:
        function(*inputs)
        count += 1
    return elapsed / count


def call_costs(*programs: sh.Program) -> list[Cost]:
    """Of one call, without reading the program."""
    calls = [(program[program.signature().name], program.random_inputs()) for program in programs]
    megabytes = []
    for function, inputs in calls:
        function(*inputs)
        tracemalloc.start()
        function(*inputs)
        megabytes.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    rounds = [[mean_seconds(*call) for call in calls] for _ in range(ROUNDS)]
    return list(map(Cost, map(min, *rounds), megabytes))


def main(dump: str = "", parameters: str = "") -> None:
    if dump:
        archives = dict([parameters.split("=", 1)]) if parameters else {}
        simulated, plain = call_costs(*(sh.load(dump, "", each, parameters=archives) for each in ("sim", "reference")))
        print(f"{dump} on sim: {simulated}; in the interpreter: {plain}; {simulated.over(plain)}")
    for chains in (1, 4):
        small, large = call_costs(*(sh.load(schedule(count, 8, chains), target="sim") for count in (1000, 10_000)))
        print(f"{chains} unordered chains of 1,000 dispatches in all: {small}; of 10,000: {large}; {large.over(small)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
