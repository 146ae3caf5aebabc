"""The time that `tensor-to-flow,flow-to-stream` takes for 500 and 5,000 ops, beside IREE's for the same phases."""

import gc
import shutil
import subprocess
import time

import numpy as np

import xdsl_streamhal as sh
from xdsl_streamhal.pipelines import new_context, passes_of

TYPE = "tensor<8x8xf32>"
IREE = ["iree-compile", "-", "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]


def layers(n, rng):
    if n % 4 == 1:
        return f"linalg.matmul ins(%v{n - 1}, %v0 : {TYPE}, {TYPE}) outs(%zeros : {TYPE}) -> {TYPE}"
    return f"arith.addf %v{n - 1}, %v{max(n - 4, 0)} : {TYPE}"


def woven(n, rng):
    return f"arith.addf %v{n - 1}, %v{rng.integers(max(n - 100, 0), n)} : {TYPE}"


def updates(n, rng):
    if n % 2:
        return f"tensor.extract_slice %v{n - 1}[{rng.integers(8)}, 0] [1, 8] [1, 1] : {TYPE} to tensor<8xf32>"
    return (
        f"tensor.insert_slice %v{n - 1} into %v{n - 2}[0, {rng.integers(8)}] [8, 1] [1, 1] : tensor<8xf32> into {TYPE}"
    )


def program(step, ops):
    rng = np.random.default_rng(0)
    head = [f"func.func @main(%v0: {TYPE}) -> {TYPE} {{", f"%zeros = arith.constant dense<0.0> : {TYPE}"]
    return "\n".join([*head, *(f"%v{n} = {step(n, rng)}" for n in range(1, ops + 1)), f"return %v{ops} : {TYPE}", "}"])


def our_seconds(text):
    module, context = sh.parse(text), new_context()
    gc.collect()
    start = time.process_time()
    for each in passes_of("tensor-to-flow,flow-to-stream"):
        each.apply(context, module)
    return time.process_time() - start


def iree_seconds(text):
    start = time.perf_counter()
    subprocess.run([*IREE, "--compile-to=stream"], input=text.encode(), capture_output=True, check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    our_seconds(program(layers, 10))
    print(f"{'':10}{'500 ops':>9}{'5,000':>9}{'ratio':>7}{'IREE, 500':>11}")
    for step in (layers, woven, updates):
        small, large = np.mean([our_seconds(program(step, 500)) for _ in range(3)]), our_seconds(program(step, 5000))
        peer = f"{iree_seconds(program(step, 500)):9.2f} s" if shutil.which(IREE[0]) else ""
        print(f"{step.__name__:10}{small:7.2f} s{large:7.2f} s{large / small:7.1f}{peer}")
