"""Derives the coefficients in `xdsl_streamhal/codegen/cpu/emit/vector_math.py`, and prints them.

Each fit minimises the largest relative error by Lawson's method: least squares, with the weights of the worst points
raised round after round.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander


def nodes(low, high, count=4000):
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(count) + 0.5) / count)


def fit(x, y, degree, denominator_degree=0, tolerance=None):
    """p and q with p(x) / q(x) close to y, where q(0) = 1; for a rational function also p(0) = y(0) to rounding."""
    tolerance = np.abs(y) if tolerance is None else tolerance
    columns = np.hstack([polyvander(x, degree), -y[:, None] * polyvander(x, denominator_degree)[:, 1:]])
    p = q = error = weights = denominator = np.ones_like(x)
    for _ in range(400):
        rows = np.sqrt(weights) / (tolerance * denominator)
        system = columns * rows[:, None]
        scale = np.linalg.norm(system, axis=0)
        solution = np.linalg.lstsq(system / scale, y * rows, rcond=None)[0] / scale
        p, q = solution[: degree + 1], np.r_[1, solution[degree + 1 :]]
        denominator = polyval(x, q)
        error = np.abs(polyval(x, p) / denominator - y) / tolerance
        weights = weights * (error / error.max() + 1e-3)
        weights /= weights.max()
    return p, q, error.max()


def show(name, p, q, error):
    for suffix, coefficients in (("_NUMERATOR", p), ("_DENOMINATOR", q)) if len(q) > 1 else (("", p),):
        print(f"_{name}{suffix} = ({', '.join(f'{c:.9g}' for c in coefficients)})")
    print(f"# error of the fit: {error * 2**24:.2f} ulp")


def main():
    r = nodes(-math.log(2) / 2, math.log(2) / 2)
    show("EXP", *fit(r, (np.expm1(r) - r) / r**2, 4, tolerance=np.abs(np.expm1(r)) / r**2))
    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    show("LOG", *fit(f, (np.log1p(f) - f) / f**2, 8, tolerance=np.abs(np.log1p(f)) / f**2))
    x = nodes(0, 9.02)
    show("TANH", *fit(x**2, np.tanh(x) / x, 4, 4))
    x = nodes(0, 3.92)
    show("ERF", *fit(x**2, np.vectorize(math.erf)(x) / x, 5, 5))
    r = nodes(0.001, math.pi / 2 + 0.001)
    show("SIN", *fit(r**2, (np.sin(r) - r) / r**3, 3, tolerance=np.sin(r) / r**3))


if __name__ == "__main__":
    main()
