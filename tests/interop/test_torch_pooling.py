"""The gradient of max pooling runs on cuelist, and equals that of eager PyTorch."""

import random

import pytest
import torch
from torch.testing import assert_close

from cuelist._torch import pooling
from cuelist._torch.partition import TorchStep
from tests.support.torch_backend import (
    compiled,
    fresh_compiler,  # noqa: F401
)

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

aten = torch.ops.aten


def small_integers(shape, **options):
    """They give many ties, and their sums are exact in any order."""
    return torch.randint(-3, 4, shape, **{"dtype": torch.float32, **options})


def left_in_pytorch(graph):
    return [s.node.target for s in graph.steps if isinstance(s, TorchStep) and s.reason]


def test_the_formula_holds_for_any_windows():
    draw, compared = random.Random(0), 0
    for _ in range(400):
        window, stride, dilation = ([draw.randint(1, n) for _ in range(2)] for n in (4, 3, 2))
        padding = [draw.randint(0, size // 2) for size in window]
        options = (
            window,
            draw.choice([stride, stride[:1], []]),
            padding,
            dilation,
            draw.random() < 0.5,
        )
        x = small_integers([*draw.choice([[2], [2, 1], [0, 2]]), *draw.choices(range(7, 13), k=2)])
        x[x == -3] = -torch.inf
        y, indices = aten.max_pool2d_with_indices(x, *options)
        gradient = small_integers(y.shape)
        gradient[gradient == 3] = torch.inf
        got = pooling._max_pool_backward(gradient, x, *options, indices)
        if got is not NotImplemented:
            compared += 1
            expected = aten.max_pool2d_with_indices_backward(gradient, x, *options, indices)
            assert_close(got, expected, atol=0, rtol=0, check_stride=bool(x.numel()))
    assert compared > 300


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("pool", "shape"),
    [
        (torch.nn.MaxPool2d(3, 2, 1), (2, 3, 12, 16)),
        (torch.nn.MaxPool2d(2), (3, 11, 9)),
        (torch.nn.MaxPool2d((3, 2), 1, dilation=(1, 2), ceil_mode=True), (2, 3, 7, 8)),
    ],
)
def test_a_backward_pass_needs_no_operator_of_pytorch(device, dtype, pool, shape):
    x, graphs = small_integers(shape, device=device, dtype=dtype).requires_grad_(), []
    gradient = small_integers(pool(x).shape, device=device, dtype=dtype)
    got, expected = (
        torch.autograd.grad(call(x), x, gradient)
        for call in (compiled(lambda x: pool(x.relu()), graphs), lambda x: pool(x.relu()))
    )
    assert_close(got, expected, atol=0, rtol=0)
    assert not left_in_pytorch(graphs[1])


def test_other_gradients_stay_in_pytorch(device):
    cases = [(5, torch.contiguous_format, False), (2, torch.channels_last, False)]
    for window, order, dynamic in [*cases, (2, torch.contiguous_format, True)]:
        torch.compiler.reset()
        x = small_integers((2, 3, 9, 10), device=device).to(memory_format=order).requires_grad_()
        pool, graphs = torch.nn.MaxPool2d(window, 1), []
        got, expected = (
            torch.autograd.grad(call(x).sum(), x)
            for call in (compiled(pool, graphs, dynamic), pool)
        )
        assert_close(got, expected, atol=0, rtol=0)
        assert left_in_pytorch(graphs[1]) == [aten.max_pool2d_with_indices_backward.default]
