"""Reading, lowering and printing beside `iree-opt`, and what the plugin adds to the start of `xdsl-opt`.

python benchmarks/large_modules.py [DUMP]...
"""

import random
import sys
import tempfile
from pathlib import Path

from processes import best_costs
from schedules import schedule

LOWER = ["streamhal", "opt", "-p", "stream-to-hal-inline{sync-fences=true}"]
LOAD = [sys.executable, "-c", "import sys, xdsl_streamhal; xdsl_streamhal.load(sys.argv[1])"]

XDSL_OPT = "from xdsl.tools.xdsl_opt import main; main()"
HIDE_PLUGIN = """import importlib.metadata as metadata
found = metadata.entry_points
metadata.entry_points = lambda **group: [each for each in found(**group) if each.name != "xdsl_streamhal"]
"""


def write_constants(path: Path, count: int, size: int) -> None:
    """A piece at a time: the peak memory of a child starts from that of this process."""
    with path.open("w") as file:
        for number in range(count):
            digits = random.Random(number).randbytes(size).hex()
            file.write(f'util.global private @w{number} = dense<"0x{digits}"> : tensor<{size // 4}xi32>\n')


def main(dumps: list[str], folder: Path) -> None:
    for dump in dumps:
        ours, iree = best_costs([*LOWER, dump], ["iree-opt", dump], rounds=7)
        print(f"lowering {dump}: {ours}; iree-opt reads and prints it in {iree}; {ours.over(iree)}")

    paths = [folder / f"{count}.mlir" for count in (500, 5000)]
    for path in paths:
        path.write_text(schedule(int(path.stem), kernels=int(path.stem) // 2))
    small, large, iree = best_costs(*([*LOWER, path] for path in paths), ["iree-opt", paths[1]])
    print(f"lowering 500 dispatches: {small}; 5,000: {large}; {large.over(small)}; iree-opt on 5,000: {iree}")

    write_constants(path := folder / "constants.mlir", 50, 1_000_000)
    ours, iree = best_costs([*LOAD, path], ["iree-opt", path, "--emit-bytecode", "-o", "/dev/null"])
    print(f"loading 100 MB of constants: {ours}; iree-opt: {iree}; {ours.over(iree)}")

    (path := folder / "other.mlir").write_text("func.func private @f()\n")
    scripts = XDSL_OPT, HIDE_PLUGIN + XDSL_OPT
    installed, stock = best_costs(*([sys.executable, "-c", each, path] for each in scripts), rounds=20)
    print(f"xdsl-opt on other IR: {installed}; without the plugin: {stock}; {installed.over(stock)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
