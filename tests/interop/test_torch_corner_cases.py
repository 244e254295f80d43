"""Programs in which a guard, a mutation or a number breaks what the backend usually assumes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from cuelist._torch.lowering import is_view
from cuelist._torch.padding import box_copies
from cuelist._torch.partition import TorchStep, TrueSizeStep
from tests.support.torch_backend import compiled

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch


@pytest.fixture(autouse=True)
def fresh(device, monkeypatch):
    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(box_copies, "PADDING_WORD", -1)  # NaN, or True


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)


def with_gradient(function, x, *others):
    x = x.clone().requires_grad_()
    results = tree_leaves(function(x, *others))
    loss = sum(y.sin().sum() for y in results if y.requires_grad)
    return results, torch.autograd.grad(loss, x)


def broadcast_by_a_guard(x):
    first = x[: len(x) // 8]
    return first * x[:2], functional.pad(first, (0, 0, 0, 1)) * 2


def equal_by_a_guard(x):
    half = x[: len(x) // 2]
    return half + x[1::2] * x[: (len(x) + 2) // 3 + 1], functional.pad(half, (0, 0, 0, 4)) + 1


def with_a_number_where(x):
    y = x * 2
    y[x > 0] = -1.0
    y[x[:, 0] > 0] = 3.0
    y[1:].mul_(2)
    return y


def flat_extremes(x):
    ties = torch.where(x > 0, x, -torch.inf).flatten().sort(descending=True, stable=True)
    return x.argmax(), x.flatten().min(0), x.flatten().topk(3), ties.indices


def grouped_attention(x):
    """The batch has two axes, and the heads and their size are symbolic."""
    x = x.tanh() / 2  # large scores would make the gradient ill-conditioned, in eager too
    q = x + x[:3, 0].view(3, 1, 1, 1, 1) * x[0].view(-1, 1, 1, 1) * x[1].view(-1, 1, 1)
    k = q[:, :, :1] * 2
    return functional.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)


# Each takes a matrix, all of whose sizes are symbolic.
PROGRAMS = {
    "broadcast by a guard": broadcast_by_a_guard,
    "equal by a guard": equal_by_a_guard,
    "pad to a multiple": lambda x: functional.pad(x, (x.shape[1] - 1, -1, 0, -len(x) % 4)) * 2,
    "masked assignment": with_a_number_where,
    "flat extremes": flat_extremes,
    "k varies": lambda x: (x.topk(len(x) // 2, 0), x.topk(len(x) - 1, 0, largest=False)),
    "shorter index": lambda x: x.gather(1, (x[1:, :2] > 0).long()) * x.std(),
    "attention": grouped_attention,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_padded_and_equals_eager(device, name):
    ours = compiled(PROGRAMS[name], graphs := [], dynamic=True, fallback=False)
    for length in (11, 10):
        x = torch.randn(length, 5, device=device)
        assert_same(with_gradient(ours, x), with_gradient(PROGRAMS[name], x))
    steps = [step for graph in graphs for step in graph._latest.partition._steps]
    assert TrueSizeStep not in map(type, steps)


def test_a_plan_for_larger_heads_is_not_borrowed(device):
    def attend(x):
        return functional.scaled_dot_product_attention(x, x, x)

    ours = compiled(attend, graphs := [], dynamic=True, fallback=False)
    for length, size in ((11, 24), (9, 24), (11, 20)):
        x = torch.randn(2, 3, length, size, device=device)
        assert_same(ours(x), attend(x))
    assert [graph.plan_count for graph in graphs] == [2]


def test_the_other_parts_of_a_split_stay_ours_when_pytorch_takes_one(device):
    def function(x):
        first, rest = x.sin().split([1, len(x) - 1])
        return rest * 2, torch.special.i0e(first) + rest

    x = torch.randn(9, 3, device=device)
    assert_same(compiled(function, graphs := [], dynamic=True)(x), function(x))
    theirs = [s.node for s in graphs[0].steps if isinstance(s, TorchStep) and not is_view(s.node)]
    assert [node.target for node in theirs] == [torch.ops.aten.special_i0e.default]


def test_a_gradient_uses_the_values_that_an_input_had_before_it_was_overwritten(device):
    def function(x, state):
        y = x * state.clone() + x * state[0].exp() * state.T.T.cos() + x * (state + 1)
        y = y + x * torch.var_mean(state, 0)[1]
        state.mul_(y.detach())
        return y

    x, state = torch.randn(2, 9, 3, device=device)
    ours = compiled(function, fallback=False)
    assert_same(*[with_gradient(f, x, state.clone()) for f in (ours, function)])


def test_an_input_that_needs_a_gradient_can_be_overwritten(device):
    def function(x):
        y = (x + 1).sin() * (x * 2).cos()
        return y, x.mul_(3)

    x, ours = torch.randn(9, 3, device=device), compiled(function, fallback=False)
    assert_same(
        with_gradient(lambda x: ours(x * 1), x), with_gradient(lambda x: function(x * 1), x)
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_graph_can_be_retained_after_one_that_was_not(device, dynamic):
    def function(x):
        return (x @ x.T).softmax(1).sin().sum()

    x = torch.randn(9, 3, device=device, requires_grad=True)
    ours, expected = compiled(function, dynamic=dynamic), torch.autograd.grad(function(x), x)
    ours(x).backward()
    loss = ours(x)
    for _ in range(2):
        assert_same(torch.autograd.grad(loss, x, retain_graph=True), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.clamp(max=n),
        lambda x, n: x.new_full(x.shape, n),
        lambda x, n: x.masked_fill(x > 3, n),
        lambda x, n: x.index_fill(0, x[:2].long(), n),
    ],
)
def test_a_number_that_varies_must_fit_the_type(device, function):
    ours = compiled(function, dynamic=True, fallback=False)
    x = torch.arange(9, device=device).to(torch.int8)
    for number in (5, 127):
        assert_same(ours(x, number), function(x, number))
    with pytest.raises(RuntimeError, match="258 overflows"):
        ours(x, 258)


def test_a_size_that_only_saved_tensors_have_reaches_the_backward_pass(device):
    """PyTorch does not pass the total length of a jagged tensor as a number of its own."""

    def loss(x, weight):
        return functional.linear(x, weight).sin().values().sum()

    ours, weight = compiled(loss), torch.randn(3, 4, device=device, requires_grad=True)
    for lengths in ((3, 6), (4, 7)):
        parts = [torch.randn(length, 4, device=device) for length in lengths]
        x = torch.nested.nested_tensor(parts, layout=torch.jagged)
        assert_same(*[torch.autograd.grad(f(x, weight), weight) for f in (ours, loss)])


def test_a_number_beyond_int64_is_named(device):
    ours, x = compiled(lambda x, n: x * n, dynamic=True), torch.ones(3, device=device)
    assert_same(ours(x, 2**62), x * 2**62)
    with pytest.raises(RuntimeError, match=f"{2**63} does not fit in int64"):
        ours(x, 2**63)


def test_a_norm_that_is_rounded_to_integers_is_no_rms_norm(device):
    def function(x, weight):
        wide = x.float()
        return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).long()

    x = torch.arange(12, device=device).view(3, 4)
    assert_same(compiled(function)(x, x[1] * 5), function(x, x[1] * 5))


def test_threads_share_a_compiled_function(device):
    def function(x):
        return functional.layer_norm(x, x.shape[1:]).softmax(1).sum(0)

    # With `dynamic=True`, each call patches Dynamo's settings, and threads may leave them patched.
    ours = compiled(function)
    inputs = [torch.randn(3, 5 + n % 6, device=device) for n in range(200)]
    for x in inputs[:2]:  # the second call makes the length symbolic
        ours(x)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(ours, inputs))
    finally:
        sys.setswitchinterval(interval)
    assert_same(results, list(map(function, inputs)))
