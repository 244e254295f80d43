"""Symbolic sizes run padded, on plans for classes of sizes, and padding never shows in a result."""

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from cuelist._torch.partition import TrueSizeStep
from cuelist._torch.segment import Segment
from tests.support.torch_backend import compiled

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch and transformers


@pytest.fixture(autouse=True)
def fresh(device):
    torch.compiler.reset()
    torch.manual_seed(0)


def spoiled(x):
    """Equals `x` for a finite `x` that is not 0. The padding starts as zeros, and becomes NaN."""
    return x * (x / x)


def indices_for(x):
    """In range for axis 1 of `x`. In the padding they are far out of range."""
    return torch.where(x == 0, 10**6, (x.abs() * 100).long() % x.shape[1])


def scattered(x):
    flat, rows = x.flatten(0, 1), indices_for(x)[..., 0]
    table = flat.new_ones(40, 4)
    cache = x.new_zeros(len(x), 40, 4)
    return (
        table.index_put((rows,), x, accumulate=True),
        table.index_put((rows,), x.new_ones(()), accumulate=True),
        table.index_add(0, rows.flatten(), flat),
        cache.index_copy(1, torch.arange(x.shape[1], device=x.device) + 3, x),
        x.scatter(2, indices_for(x)[..., :1] % 4, -1.0),
        x.scatter_add(1, indices_for(x), x),
        x.index_fill(1, -rows[0], 2.0),
    )


# Each takes a tensor of [batch, length, 4].
PROGRAMS = {
    "sums": lambda x: (
        x.sum(1),
        x.mean((0, 1)),
        x.var(1),
        x.flatten(0, 1).cumsum(0),
        x.detach().prod(1),
    ),
    "extremes": lambda x: ((-x.abs()).amax(1), x.abs().min(1), x.argmax(1), (x != x).any(1)),
    "softmax": lambda x: (x.softmax(1), x.flatten().log_softmax(0), x.sort(1), x.topk(2, 1)),
    "products": lambda x: (x.mT @ x, (x @ x.mT).softmax(-1) @ x, x.flatten(0, 1).T @ x.view(-1, 4)),
    "slices": lambda x: (x[:, 1:] - x[:, :-1], x[:, -1] * 2, x[:, -3:] + x[0, 0], x[1:, ::2] * 2),
    "joins": lambda x: (
        torch.cat([x, x[:, :1], x], 1).cumsum(1),
        functional.pad(x, (1, 0, 2, -1), value=3),
        x.flip(0, 1),
        x.repeat(2, 1, 3, 1),
    ),
    "both orders": lambda x: x.flatten(0, 1).cumsum(0) + x.transpose(0, 1).flatten(0, 1).cumsum(0),
    "numbers": lambda x: (
        x / x.shape[1] + x.shape[0] ** -0.5,
        torch.arange(x.shape[0], x.shape[0] + x.shape[1], device=x.device) < x.shape[1],
        torch.full((x.shape[1],), x.shape[0], device=x.device) // (x[0, :, 0] != 0).long(),
    ),
    "gathers": lambda x: (
        x.gather(1, indices_for(x)),
        x[0][-indices_for(x)[..., 0] - 1],
        x.flatten(0, 1).index_select(0, indices_for(x)[0, :, 0] * len(x)),
        functional.embedding(indices_for(x), x[0]),
    ),
    "scatters": scattered,
    "loss": lambda x: functional.binary_cross_entropy(x.sigmoid(), x.cos().abs().detach()),
}


def batch(device, count, length):
    x = torch.randn(count, length, 4, device=device)
    torch._dynamo.mark_dynamic(x, [0, 1])
    return x


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4, check_stride=False)


def kinds_of_steps(graph):
    return [type(step) for step in graph._latest.partition._steps]


@pytest.mark.parametrize("name", PROGRAMS)
def test_padding_changes_no_value_and_no_gradient(device, name):
    def program(x):
        return tree_leaves(PROGRAMS[name](spoiled(x)))

    ours = compiled(program, graphs := [], fallback=False)
    for count, length in ((9, 17), (10, 19), (9, 20)):
        x = batch(device, count, length).requires_grad_()
        got, expected = ours(x), program(x)
        assert_same(got, expected)
        losses = [sum(y.sin().sum() for y in ys if y.requires_grad) for ys in (got, expected)]
        assert_same(*[torch.autograd.grad(loss, x) for loss in losses])
    assert all(TrueSizeStep not in kinds_of_steps(graph) for graph in graphs)
    assert [kinds_of_steps(graph).count(Segment) for graph in graphs] == [1, 1]
