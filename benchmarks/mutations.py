"""How many planted faults `validate` finds from its default inputs, and whether it raises false alarms.

    python benchmarks/mutations.py FOLDER [--count=300] [--seed=0]

FOLDER holds programs `NAME.mlir` with their data `NAME.npz` (`in0`, `in1`, ...). A mutant is one random change to
one op. It counts if it changes the result on the program's own data, floats by more than 1e-5 + 1e-4 of their size.
"""

import argparse
import random
import re
import signal
import sys
from pathlib import Path

import numpy as np

import xdsl_streamhal as sh

FAMILIES = [
    "arith.addf arith.subf arith.mulf arith.divf arith.maximumf arith.minimumf arith.maxnumf arith.minnumf",
    "arith.addi arith.subi arith.muli arith.andi arith.ori arith.xori arith.maxsi arith.minsi arith.maxui arith.minui",
    "arith.divsi arith.divui arith.remsi arith.remui arith.floordivsi arith.ceildivsi",
    "arith.shli arith.shrsi arith.shrui",
    "arith.extsi arith.extui",
    "arith.sitofp arith.uitofp",
    "arith.fptosi arith.fptoui",
    "arith.index_cast arith.index_castui",
    "math.exp math.tanh math.sqrt math.rsqrt math.log math.absf math.erf math.sin math.cos arith.negf",
    "math.floor math.ceil math.round math.roundeven math.trunc",
    "eq, ne, slt, sle, sgt, sge,",
    "oeq, one, olt, ole, ogt, oge,",
]
NUMBER = re.compile(r"(?<=arith.constant )(?:dense<\[*)?(-?[\d.]+(?:e[-+]\d+)?)(?=[ ,\]>])")
VALUE = re.compile(r"%[\w#]+")
SECONDS_PER_RUN = 10


def mutated(line, nearby_values, chance):
    """The line with another op, predicate, constant or operand, or with two operands swapped."""
    choices = [
        re.sub(rf" {re.escape(word)} ", f" {chance.choice(family)} ", line, count=1)
        for family in map(str.split, FAMILIES)
        for word in family
        if f" {word} " in line
    ]
    if number := NUMBER.search(line):
        old = number[1]
        new = (
            f"{chance.choice([0, -1, 2, 1.01, 0.5]) * float(old) + chance.choice([0, 0, 1]):e}" if "." in old else None
        )
        choices.append(
            line[: number.start(1)] + (new or str(int(old) + chance.choice([-1, 1]))) + line[number.end(1) :]
        )
    operands = [each for each in VALUE.finditer(line) if each.start() > line.find(" = ")]
    if operands and not line.lstrip().startswith(("^", "func", "util.func")):
        one = chance.choice(operands)
        choices.append(line[: one.start()] + chance.choice(nearby_values) + line[one.end() :])
        if len(operands) > 1:
            a, b = sorted(chance.sample(operands, 2), key=re.Match.start)
            choices.append(line[: a.start()] + b[0] + line[a.end() : b.start()] + a[0] + line[b.end() :])
    return chance.choice(choices) if choices else line


def outputs(text, inputs):
    signal.alarm(SECONDS_PER_RUN)
    try:
        program = sh.load(text, target="reference")
        return program.outputs(program.signature().name, *(np.array(each) for each in inputs))
    finally:
        signal.alarm(0)


def differ(ours, theirs):
    return any(
        a.shape != b.shape or not np.allclose(a, b, *((1e-4, 1e-5) if a.dtype.kind in "fc" else (0, 0)), equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def give_up(*_):
    raise sh.ExecutionError("the run does not end")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    signal.signal(signal.SIGALRM, give_up)

    programs, alarms = [], 0
    for path in sorted(args.folder.glob("*.npz")):
        text, data = path.with_name(path.name.partition(".")[0] + ".mlir").read_text(), np.load(path)
        inputs = [data[f"in{index}"] for index in range(sum(key.startswith("in") for key in data.files))]
        programs.append((path.stem, text, inputs, outputs(text, inputs)))
        if not (report := sh.validate(text, "canonicalize,cse,stream-to-hal-inline")):
            alarms += 1
            print(f"ALARM {path.stem}: {report.verdict}")

    chance, tried, found = random.Random(args.seed), set(), []
    while len(found) < args.count:
        name, text, inputs, expected = chance.choice(programs)
        lines = text.split("\n")
        at = chance.randrange(len(lines))
        before = lines[at]
        lines[at] = mutated(before, VALUE.findall("\n".join(lines[max(0, at - 8) : at])) or ["%0"], chance)
        if lines[at] == before or (mutant := "\n".join(lines)) in tried:
            continue
        tried.add(mutant)
        try:
            if not differ(outputs(mutant, inputs), expected):
                continue
        except (sh.StreamHalError, ValueError):
            continue
        found.append(sh.validate([text, mutant]).culprit is not None)
        if not found[-1]:
            print(f"MISSED {name}:{at + 1}: {before.strip()[:100]}  ->  {lines[at].strip()[:100]}")
    print(f"{sum(found)} of {len(found)} mutants found; {alarms} alarms on {len(programs)} unchanged programs")
    return int(bool(alarms) or sum(found) < 0.98 * len(found))


if __name__ == "__main__":
    sys.exit(main())
