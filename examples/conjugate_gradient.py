"""Solves A x = b by conjugate gradient in float64. The loop and its test stay on the device."""

import numpy as np
from numpy.typing import NDArray

import cuelist as cl

# The solution so far, the residual, the search direction, and the residual's squared length.
State = tuple[cl.Matrix, cl.Matrix, cl.Matrix, cl.Matrix]


def turn(a: cl.Matrix, x: cl.Matrix, r: cl.Matrix, p: cl.Matrix, rr: cl.Matrix) -> State:
    ap = a @ p
    alpha = rr / cl.blas.dot(p, ap)
    x += alpha * p
    r -= alpha * ap
    next_rr = cl.blas.dot(r, r)
    return x, r, r + (next_rr / rr) * p, next_rr


def solve(
    a: cl.Matrix, b: cl.Matrix, tolerance: float = 1e-10, max_steps: int = 1000
) -> tuple[cl.Matrix, cl.Matrix]:
    """Records a solve for a symmetric positive definite `a`. Gives x and the number of turns."""
    rr = cl.blas.dot(b, b)
    limit = tolerance**2 * rr
    (x, *_), steps = cl.while_loop(
        lambda x, r, p, rr: rr > limit,
        lambda *state: turn(a, *state),
        (cl.zeros_like(b), b, b, rr),
        max_steps=max_steps,
    )
    return x, steps


def positive_definite(n: int, rng: np.random.Generator) -> NDArray[np.float64]:
    factor = rng.standard_normal((n, n))
    return factor @ factor.T / n + 0.01 * np.eye(n)


def main(device: str = "auto", n: int = 256) -> None:
    rng = np.random.default_rng(0)
    matrix = positive_definite(n, rng)
    with cl.Engine(device) as engine:
        a, b = cl.asarray(matrix), cl.zeros(n, cl.float64)
        plan = engine.capture(lambda: solve(a, b))
        x, steps = plan.outputs
        for right_side in rng.standard_normal((3, n)):
            b[...] = right_side
            engine.submit(plan)
            expected = np.linalg.solve(matrix, right_side)
            error = np.abs(x.numpy() - expected).max() / np.abs(expected).max()
            print(f"{int(steps)} turns on {engine.device}; error against NumPy {error:.1e}")
            if not error < 1e-8:
                raise SystemExit("The solution is wrong.")


if __name__ == "__main__":
    main()
