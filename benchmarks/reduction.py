"""How long `streamhal reduce` takes on a model whose contractions IREE is told to demote to bf16.

python benchmarks/reduction.py MODEL.onnx
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import xdsl_streamhal as sh

FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
    "--iree-global-opt-demote-contraction-inputs-operations=all",
    "--iree-global-opt-demote-contraction-inputs-type=bf16",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    model, start = parser.parse_args().model, time.perf_counter()

    def say(news: str) -> None:
        print(f"{time.perf_counter() - start:6.0f} s  {news}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        reduction = sh.reduce(model, iree=FLAGS, folder=folder, progress=say)
        say(f"done\n{reduction}")
        for name, flags in (("without", FLAGS[:3]), ("with", FLAGS)):
            words = ["iree-compile", f"{folder}/main.mlir", *flags, "--compile-to=flow"]
            flow = subprocess.run(words, capture_output=True, text=True, check=True).stdout
            print(f"IREE's dispatches {name} the demotion: {flow.count('flow.dispatch @')}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
