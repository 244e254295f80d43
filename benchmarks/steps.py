"""The examples' steps against PyTorch CUDA graphs. A ratio is PyTorch's time over cuelist's.

The peers work in place and use PyTorch's combined operations, as a careful user would.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import cuelist as cl
from cuelist._tools.tutorial.accuracy import relative_error
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, Times, alternate, replays
from cuelist._tools.tutorial.torch_peer import TorchPeer
from examples import conjugate_gradient, mlp

BUDGET = Budget(seconds=0.2, min_samples=20, max_seconds=1.0)
TOLERANCE = 1e-10
LEARNING_RATE = 1e-4
CHECKED_STEPS = 5


class TorchSolver:
    """Replays one graph for each turn, and tests the residual on the host."""

    def __init__(self, peer: TorchPeer, a: cl.Matrix, b: cl.Matrix) -> None:
        self.a, self.b = peer.copy_of(a), peer.copy_of(b)
        self.x, self.r, self.p = (self.b.clone() for _ in range(3))
        self.rr = torch.dot(self.b, self.b)
        self.limit = TOLERANCE**2 * self.rr.item()
        self.replay = peer.capture(self.turn)

    def turn(self) -> None:
        ap = torch.mv(self.a, self.p)
        alpha = self.rr / torch.dot(self.p, ap)
        self.x.addcmul_(alpha, self.p)
        self.r.addcmul_(alpha, ap, value=-1)
        next_rr = torch.dot(self.r, self.r)
        torch.addcmul(self.r, next_rr / self.rr, self.p, out=self.p)
        self.rr.copy_(next_rr)

    def solve(self) -> int:
        self.x.zero_()
        self.r.copy_(self.b)
        self.p.copy_(self.b)
        self.rr.copy_(torch.dot(self.b, self.b))
        turns = 0
        while self.rr.item() > self.limit and turns < 1000:
            self.replay()
            turns += 1
        return turns


class TorchTrainer:
    """The example's arithmetic. With `fused`, PyTorch's one Adam kernel does the update."""

    def __init__(self, peer: TorchPeer, matrices: list[cl.Matrix], *, fused: bool) -> None:
        self.x, self.labels, *initial = map(peer.copy_of, matrices)
        self.parameters = [values.clone() for values in initial]
        self.means, self.squares = ([torch.zeros_like(x) for x in initial] for _ in range(2))
        self.count, self.loss = self.x.new_zeros(()), self.x.new_zeros(())
        self.learning_rate = self.x.new_full((), LEARNING_RATE)
        self.classes = torch.arange(mlp.CLASSES, device=self.x.device)
        self.update: Callable[[list[Any]], None] = self.fused_adam if fused else self.adam
        self.replay = peer.capture(self.step)
        # Capturing has run one step to warm up.
        for state in (*self.means, *self.squares, self.count):
            state.zero_()
        for parameter, values in zip(self.parameters, initial, strict=True):
            parameter.copy_(values)

    def step(self) -> None:
        w1, b1, w2, b2 = self.parameters
        hidden = torch.addmm(b1, self.x, w1.T).relu_()
        probabilities = torch.softmax(torch.addmm(b2, hidden, w2.T), 1)
        self.loss = torch.nn.functional.nll_loss(probabilities.log(), self.labels)
        d_logits = (probabilities - (self.labels[:, None] == self.classes).float()).div_(mlp.BATCH)
        d_hidden = (d_logits @ w2).mul_(hidden > 0)
        self.count += 1
        self.update([d_hidden.T @ self.x, d_hidden.sum(0), d_logits.T @ hidden, d_logits.sum(0)])

    def adam(self, gradients: list[Any]) -> None:
        rate = self.learning_rate / (1 - mlp.BETA1**self.count)
        correction = 1 / (1 - mlp.BETA2**self.count)
        for parameter, gradient, mean, square in zip(
            self.parameters, gradients, self.means, self.squares, strict=True
        ):
            mean.lerp_(gradient, 1 - mlp.BETA1)
            square.mul_(mlp.BETA2).addcmul_(gradient, gradient, value=1 - mlp.BETA2)
            spread = (square * correction).sqrt_().add_(mlp.EPSILON)
            parameter.addcdiv_(rate * mean, spread, value=-1)

    def fused_adam(self, gradients: list[Any]) -> None:
        """The kernel behind `torch.optim.Adam(fused=True)`."""
        state: tuple[Any, ...] = self.means, self.squares, [], [self.count] * len(gradients)
        settings = {"beta1": mlp.BETA1, "beta2": mlp.BETA2, "eps": mlp.EPSILON}
        unused = {"weight_decay": 0.0, "amsgrad": False, "maximize": False}
        torch._fused_adam_(
            self.parameters, gradients, *state, lr=self.learning_rate, **settings, **unused
        )


def time_solver(engine: cl.Engine, peer: TorchPeer, n: int) -> cl.Plan:
    """Times whole solves, and divides by the turns that each side took."""
    rng = np.random.default_rng(0)
    matrix, right_side = conjugate_gradient.positive_definite(n, rng), rng.standard_normal(n)
    a, b = cl.asarray(matrix), cl.asarray(right_side)
    plan = engine.capture(lambda: conjugate_gradient.solve(a, b, TOLERANCE))
    engine.submit(plan)
    (x, steps), solver = plan.outputs, TorchSolver(peer, a, b)
    turns = int(steps), solver.solve()
    for who, solution in (("cuelist", x.numpy()), (peer.name, solver.x.cpu().numpy())):
        require(relative_error(matrix @ solution, right_side), 1e-8, f"The solution of {who}")
    times = alternate([replays(engine, plan), peer.replays(solver.solve)], BUDGET)
    report(f"CG turn, n = {n} ({turns[0]} and {turns[1]} turns)", times, turns)
    return plan


def time_training(engine: cl.Engine, peer: TorchPeer, *, fused: bool) -> cl.Plan:
    rng = np.random.default_rng(0)
    trainer = mlp.Trainer(mlp.initial_parameters(rng), LEARNING_RATE)
    x, labels = map(cl.asarray, mlp.samples(mlp.BATCH, rng))
    theirs = TorchTrainer(peer, [x, labels, *trainer.parameters], fused=fused)
    plan = engine.capture(lambda: trainer.step(x, labels))
    for _ in range(CHECKED_STEPS):
        engine.submit(plan)
        theirs.replay()
        require(abs(float(plan.outputs) / theirs.loss.item() - 1), 1e-4, "The loss")
    for depth, method in ((1, "one replay"), (SUSTAINED_REPLAYS, "sustained")):
        samplers = [replays(engine, plan, depth), peer.replays(theirs.replay, depth)]
        report(f"MLP step, {method}{', their fused Adam' * fused}", alternate(samplers, BUDGET))
    return plan


def require(error: float, bound: float, what: str) -> None:
    if not error <= bound:
        raise SystemExit(f"{what} is off by {error:.1e}.")


def report(name: str, times: list[Times], counts: tuple[int, int] = (1, 1)) -> None:
    ours, theirs = (each.p50_ms * 1e3 / count for each, count in zip(times, counts, strict=True))
    print(f"{name:42} {ours:9.1f} {theirs:9.1f} {theirs / ours:6.2f}")


def main() -> None:
    with cl.Engine() as engine:
        peer = TorchPeer(engine.device)
        print(f"{engine.device_name}, {peer.name}")
        print(f"{'median, microseconds':42} {'cuelist':>9} {'PyTorch':>9} {'ratio':>6}")
        plans = {f"CG solve, n = {n}": time_solver(engine, peer, n) for n in (256, 1024)}
        for fused in (False, True):
            plans["MLP step"] = time_training(engine, peer, fused=fused)
        for name, plan in plans.items():
            names = [launch.name for launch in plan.launches]
            print(f"\n{name}, {len(names)} launches: {', '.join(names)}")


if __name__ == "__main__":
    main()
