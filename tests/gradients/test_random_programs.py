"""Seeded random programs, with views that alias and writes in place, in every kind of construct.

Each is also run on NumPy arrays, whose differences give the gradient.
"""

import os
from functools import partial

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.gradients import loops
from tests.support.checks import open_engine
from tests.support.derivatives import check_derivatives, loss_of, random_like

PROGRAMS = 24 * int(os.environ.get("GRADIENT_TRIALS", "1"))
SHAPES = [(4, 6), (4, 6), (24,), (3, 2, 4)]


class Writer:
    """Draws statements. Each is a function of a namespace and of the list of all the matrices."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.is_complex = seed % 3 == 2
        kinds = [complex if self.is_complex and n % 2 else float for n in range(len(SHAPES))]
        self.inputs = [
            random_like(self.rng, np.empty(*pair)) / 2 for pair in zip(SHAPES, kinds, strict=True)
        ]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def view(self, rows, columns, *, repeats=False, real=False):
        """Returns a function that gives a view of this shape, of any of the matrices."""
        number, part = self.rng.integers(len(SHAPES)), self.pick("real", "imag", "", "")
        part = (part or "real" * real) if self.inputs[number].dtype.kind == "c" else ""
        grid = self.pick((4, 6), (4, 6), (4, 6), (6, 4), "flat", *["windows", "row"] * repeats)
        transposes, start = self.pick(False, False, True), self.rng.integers(25 - rows * columns)
        slices = []
        if isinstance(grid, tuple):
            for size, extent in zip((rows, columns), grid[:: -1 if transposes else 1], strict=True):
                step = self.pick(1, 1, -1, *[2] * (2 * size - 1 <= extent))
                low = self.rng.integers(extent - (size - 1) * abs(step))
                slices.append((slice(low, low + (size - 1) * abs(step) + 1, abs(step)), step < 0))

        def of(xp, matrices):
            x = getattr(matrices[number], part) if part else matrices[number]
            if grid == "flat":
                return x.reshape(24)[start : start + rows * columns].reshape(rows, columns)
            if grid == "row":
                return xp.broadcast_to(x.reshape(24)[start : start + columns], (rows, columns))
            if grid == "windows":
                line = x.reshape(24)[start : start + rows + columns - 1]
                return xp.lib.stride_tricks.sliding_window_view(line, columns)
            x = (x.reshape(grid).T if transposes else x.reshape(grid))[slices[0][0], slices[1][0]]
            return x[:: -1 if slices[0][1] else 1, :: -1 if slices[1][1] else 1]

        return of

    def statement(self):
        rows, columns = (int(n) for n in self.rng.integers(1, 5, 2))
        target, a, b = (
            self.view(rows, columns),
            *[self.view(rows, columns, repeats=True) for _ in "ab"],
        )
        square, index = self.view(columns, columns), self.rng.integers(-rows, rows, rows)
        diagonal = self.view(4, 4)
        value = self.pick(
            a,
            lambda xp, m: xp.sin(a(xp, m).real) * b(xp, m),
            lambda xp, m: (a(xp, m) - b(xp, m)) / 2,
            lambda xp, m: a(xp, m) @ square(xp, m) / 4,
            lambda xp, m: a(xp, m)[xp.asarray(index)] * b(xp, m).mean(0),
            lambda xp, m: (
                xp.cumsum(a(xp, m), axis=1) / 4 + xp.diagonal(diagonal(xp, m))[:columns] / 2
            ),
            lambda xp, m: xp.tanh(abs(a(xp, m)) ** 2),
        )
        kind = self.pick("set", "set", "add", "multiply", "out", "put", "add_at", "mask", "fill")
        mask = self.rng.random((rows, columns)) < 0.5

        def run(xp, matrices):
            new, old = value(xp, matrices), target(xp, matrices)
            new = new if old.dtype.kind == "c" else new.real
            if kind == "set":
                old[...] = new.copy() if xp is np else new  # NumPy misses some overlaps
            elif kind == "add":
                old += new
            elif kind == "multiply":
                old *= new
            elif kind == "out":
                xp.sin(new, out=old)
            elif kind == "put":
                old[xp.asarray(index)] = new.copy()
            elif kind == "add_at":
                xp.add.at(old, xp.asarray(index), new.copy())
            elif kind == "mask":
                old[xp.asarray(mask)] = 0.25
            else:
                old[0] = 0.5

        return run

    def block(self, depth):
        parts = [
            self.construct(depth - 1) if depth and self.rng.random() < 0.3 else self.statement()
            for _ in range(self.rng.integers(1, 4) + depth)
        ]

        def run(xp, matrices):
            for part in parts:
                part(xp, matrices)

        return run

    def construct(self, depth):
        kind, turns = (
            self.pick("checkpoint", "jit", "while_loop", "scan", "cond"),
            self.pick(0, 2, 3),
        )
        body, other = self.block(depth), self.block(0)

        def run(xp, matrices):
            if xp is np and kind == "cond":
                (body if turns else other)(np, matrices)
            elif xp is np:
                for _ in range(1 if kind in ("checkpoint", "jit") else turns):
                    body(np, matrices)
            elif kind in ("checkpoint", "jit"):
                getattr(cl, kind)(partial(body, cl))(matrices)
            elif kind == "cond":
                cl.cond(cl.asarray(turns), partial(body, cl), partial(other, cl), matrices)
            elif kind == "scan":
                cl.scan(lambda *_: (body(cl, matrices), None), None, length=turns)
            else:
                count = lambda n: (body(cl, matrices), n + 1)[1:]  # noqa: E731
                cl.while_loop(lambda n: n < turns, count, (cl.asarray(0),), max_steps=1000)

        return run


def on_numpy(program, inputs):
    arrays = [x.copy() for x in inputs]
    program(np, arrays)
    return float(loss_of([cl.asarray(x) for x in arrays]))


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_against_differences_in_numpy(device, seed, monkeypatch):
    if device != "cpu" and seed >= 6:
        pytest.skip("each program compiles kernels of its own")
    if seed % 4 == 1:  # too little room for the states, so that loops compute them again
        for name, value in {"COUNTED_BYTES": 0, "UNCOUNTED_BYTES": 0, "FEWEST_PLACES": 2}.items():
            monkeypatch.setattr(loops, name, value)
    writer = Writer(seed)
    program, inputs = writer.block(2), writer.inputs

    def loss(matrices):
        program(cl, matrices)
        return loss_of(matrices)

    with open_engine(device, default_float=cl.float64):
        matrices = [cl.asarray(x) for x in inputs]
        differentiated = cl.jit(cl.value_and_grad(loss)) if seed % 2 else cl.value_and_grad(loss)
        value, gradients = differentiated(matrices)
        assert float(value) == pytest.approx(on_numpy(program, inputs), rel=1e-10)
        assert float(loss_of(matrices)) == pytest.approx(float(value), rel=1e-12)
        for number, (x, gradient) in enumerate(zip(inputs, gradients, strict=True)):
            direction = random_like(writer.rng, x)
            ends = [
                on_numpy(program, [*inputs[:number], x + t * direction, *inputs[number + 1 :]])
                for t in (-1e-6, 1e-6)
            ]
            slope = np.vdot(gradient.numpy(), direction).real
            assert slope == pytest.approx((ends[1] - ends[0]) / 2e-6, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("seed", range(1000, 1000 + PROGRAMS // 4))
def test_second_derivatives(seed):
    writer = Writer(seed)
    program = writer.block(1)
    with open_engine("cpu", default_float=cl.float64):
        check_derivatives(lambda *matrices: program(cl, list(matrices)), *writer.inputs)
