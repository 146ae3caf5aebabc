"""The acoustic wave equation with a 25-point stencil, for any size: as `csl_stencil` on tensors, and in numpy.

    u_next = 2 u - u_previous + speed * laplacian(u)

Run as a script, it prints the IR.
"""

import argparse

import numpy as np

WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
"""The second derivative to eighth order, by distance."""
REACH = len(WEIGHTS) - 1


def wave_program(width: int, height: int, depth: int, steps: int, chunks: int = 2) -> str:
    """`@wave(u, u_previous, speed)` on `width` x `height` PEs. Each step overwrites the older field."""
    column, middle, chunk = (f"tensor<{size}xf32>" for size in (depth + 2 * REACH, depth, depth // chunks))
    swaps = [to for far in range(1, REACH + 1) for to in ([far, 0], [-far, 0], [0, far], [0, -far])]
    received = f"tensor<{len(swaps)}x{depth // chunks}xf32>"
    lines: list[str] = []

    def emit(name: str, text: str) -> str:
        value = f"%{name}{len(lines)}"
        lines.append(f"      {value} = {text}")
        return value

    def apply(name: str, left: str, right: str, type_: str = middle) -> str:
        return emit(name, f"linalg.{name} ins({left}, {right} : {type_}, {type_}) outs({left} : {type_}) -> {type_}")

    def scaled(value: str, factor: float) -> str:
        return apply("mul", value, emit("weight", f"arith.constant dense<{factor:.9e}> : {middle}"))

    def shifted(own: str, shift: int = 0) -> str:
        return emit("slice", f"tensor.extract_slice {own}[{REACH + shift}] [{depth}] [1] : {column} to {middle}")

    total, *rows = [emit("row", f"csl_stencil.access %received{to} : {received}") for to in swaps]
    for row in rows:
        total = apply("add", total, row, chunk)
    gathered = emit(
        "gathered",
        f"tensor.insert_slice {total} into %partial[%offset] [{depth // chunks}] [1] : {chunk} into {middle}",
    )
    first_length = len(lines)

    u, previous, speed = (
        emit(name, f"csl_stencil.access %own_{name}[0, 0] : !field") for name in ("u", "previous", "speed")
    )
    centre = shifted(u)
    terms = [scaled(centre, 3 * WEIGHTS[0])]
    terms += [scaled(apply("add", shifted(u, far), shifted(u, -far)), WEIGHTS[far]) for far in range(1, REACH + 1)]
    laplacian = "%around"
    for term in terms:
        laplacian = apply("add", laplacian, term)
    inertia = apply("sub", scaled(centre, 2), shifted(previous))
    result = apply("add", inertia, apply("mul", laplacian, shifted(speed)))

    exchanges = ", ".join(f"#csl_stencil.exchange<to {to}>" for to in swaps)
    weights = ", ".join(f"#csl_stencil.coeff<#stencil.index<{to}>, {WEIGHTS[abs(sum(to))]:.9e} : f32>" for to in swaps)
    first, second = "\n".join(lines[:first_length]), "\n".join(lines[first_length:])
    return f"""!field = !stencil.field<[-{REACH},{width + REACH}]x[-{REACH},{height + REACH}]x{column}>

func.func @wave(%u0: !field, %u1: !field, %speed: !field) {{
  %first = arith.constant 0 : index
  %one = arith.constant 1 : index
  %steps = arith.constant {steps} : index
  %last:2 = scf.for %step = %first to %steps step %one iter_args(%u = %u0, %previous = %u1) -> (!field, !field) {{
    %empty = tensor.empty() : {middle}
    csl_stencil.apply(%u : !field, %empty : {middle}, %previous : !field, %speed : !field) outs (%previous : !field) <{{
      topo = #dmp.topo<{width}x{height}>, num_chunks = {chunks} : i64,
      swaps = [{exchanges}],
      coeffs = [{weights}]
    }}> ({{
    ^bb0(%received: {received}, %offset: index, %partial: {middle}):
{first}
      csl_stencil.yield {gathered} : {middle}
    }}, {{
    ^bb0(%own_u: !field, %around: {middle}, %own_previous: !field, %own_speed: !field):
{second}
      csl_stencil.yield {result} : {middle}
    }}) to <[0, 0], [1, 1]>
    scf.yield %previous, %u : !field, !field
  }}
  func.return
}}
"""


def wave_in_numpy(u: np.ndarray, previous: np.ndarray, speed: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The final contents of the first two fields. It works in place, with two arrays beside the fields."""
    fields = u, previous = u.copy(), previous.copy()
    inner = (slice(REACH, -REACH),) * 3
    laplacian, ring = np.empty_like(u[inner]), np.empty_like(u[inner])

    def shifted(axis: int, shift: int) -> np.ndarray:
        return u[(*inner[:axis], slice(REACH + shift, u.shape[axis] - REACH + shift), *inner[axis + 1 :])]

    for _ in range(steps):
        np.multiply(u[inner], 3 * WEIGHTS[0], out=laplacian)
        for far in range(1, REACH + 1):
            np.add(shifted(0, far), shifted(0, -far), out=ring)
            for axis, shift in ((1, far), (1, -far), (2, far), (2, -far)):
                ring += shifted(axis, shift)
            ring *= WEIGHTS[far]
            laplacian += ring
        laplacian *= speed[inner]
        laplacian += u[inner]
        laplacian += u[inner]
        np.subtract(laplacian, previous[inner], out=previous[inner])
        u, previous = previous, u
    return fields


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints the wave equation as a csl_stencil program.")
    for name, default in (("width", 16), ("height", 16), ("depth", 64), ("steps", 4), ("chunks", 2)):
        parser.add_argument(f"--{name}", type=int, default=default)
    print(wave_program(**vars(parser.parse_args())), end="")
