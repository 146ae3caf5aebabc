"""How `sim` scales with the number of dispatches, and what it costs over the plain interpreter.

python benchmarks/simulator.py [DUMP [SCOPE=PARAMETERS]]
"""

import sys
import time
import tracemalloc

from processes import ROUNDS, Cost
from schedules import schedule

import xdsl_streamhal as sh


def call_costs(*programs: sh.Program) -> list[Cost]:
    """Of one call, without reading the program."""
    calls = [(program[program.signature().name], program.random_inputs()) for program in programs]
    seconds, megabytes = [float("inf")] * len(calls), []
    for _ in range(2 * ROUNDS):
        for index, (function, inputs) in enumerate(calls):
            start = time.perf_counter()
            function(*inputs)
            seconds[index] = min(seconds[index], time.perf_counter() - start)
    for function, inputs in calls:
        tracemalloc.start()
        function(*inputs)
        megabytes.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    return list(map(Cost, seconds, megabytes))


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
