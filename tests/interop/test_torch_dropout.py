"""Dropout in the PyTorch backend: its masks, its seeds, and checkpoints that repeat it."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import cuelist as cl
from cuelist._torch.dropout import dropout_mask
from cuelist._torch.seeds import draw_seeds, split_mix
from cuelist.ops.elementwise.record import apply
from tests.support.offline import H100, launches_for
from tests.support.torch_backend import fresh_compiler  # noqa: F401
from tests.support.torch_graphs import compiled, left_in_pytorch, segment_counts

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

DRAW = "cuelist.draw_seeds.default"


def random_bits(seed, positions):
    return cl.Matrix(apply("split_mix", seed._view, positions._view))


@pytest.mark.emulated
def test_the_bits_are_those_of_split_mix(engine):
    seed = 1234567 + 0x9E3779B97F4A7C15 - 2**64  # the generator advances before its first output
    positions = np.array([0, 1, 2, 2**31, 2**40])
    bits = random_bits(cl.asarray(np.array(seed)), cl.asarray(positions)).numpy()
    assert bits.tolist() == split_mix(torch.tensor(seed), torch.tensor(positions)).tolist()
    first = bits[:3].view(np.uint64)
    known = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert (first ^ (first >> 31)).tolist() == known


def test_a_mask_is_part_of_an_epilogue_and_is_never_stored():
    def layer(x, w, seed):
        positions = cl.arange(1024 * 768, dtype=cl.int64).reshape(1024, 768)
        return (x @ w) * (random_bits(seed, positions) >= 5) * 1.1 + x

    operands = ((1024, 768), cl.bfloat16), ((768, 768), cl.bfloat16), ((), cl.int64)
    (launch,) = launches_for(H100, layer, *operands)
    assert len(launch.writes) == 1


def test_masks_are_unbiased_and_independent():
    """Each statistic is in standard deviations. Seeds that differ by one bit are the hard case."""
    p = 0.1
    masks = [dropout_mask(torch.tensor(seed), [512, 512], p) for seed in (0, 1, -(2**63))]
    scores = [(mask.double() - (1 - p)) / (p * (1 - p)) ** 0.5 for mask in masks]
    x = scores[0].flatten()
    pairs = [(x[lag:], x[:-lag]) for lag in (1, 2, 3, 32, 512, 768, 65536)]
    pairs += [(scores[0], scores[1]), (scores[0], scores[2])]
    for terms in (x, *[a * b for a, b in pairs]):
        assert abs(terms.sum()) / terms.numel() ** 0.5 < 4
    for axis in (0, 1):
        chi_squared = scores[0].sum(axis).square().sum() / 512
        assert abs(chi_squared - 512) / (2 * 512) ** 0.5 < 4


def test_a_mask_is_the_same_in_pytorch_and_in_our_kernels(device):
    def masks(seed):
        return dropout_mask(seed, [3, 70], 0.3), dropout_mask(seed, [9, 5], 0.8).T.contiguous()

    seed = torch.tensor(-(2**62) - 9, device=device)
    torch.testing.assert_close(compiled(masks)(seed), masks(seed))


def test_every_kind_of_dropout_is_one_segment_and_follows_the_seed(device):
    def dropped(x):
        return (
            functional.dropout(x, 0.25),
            functional.dropout(x, 0.25),
            functional.dropout(x.transpose(0, 3) * 1, 0.25, inplace=True).transpose(0, 3),
            functional.dropout2d(x, 0.25),
            functional.alpha_dropout(x, 0.25, training=True),
            functional.feature_alpha_dropout(x, 0.25, training=True),
        )

    x, ours = torch.ones(40, 50, 2, 2, device=device), compiled(dropped, graphs := [])
    torch.manual_seed(1)
    first, second = ours(x), ours(x)
    torch.manual_seed(1)
    torch.testing.assert_close(ours(x), first, rtol=0, atol=0)
    assert segment_counts(graphs) == [1] and left_in_pytorch(graphs[0]) == [DRAW]
    assert not torch.equal(first[0], first[1])
    for got, again, expected in zip(first, second, dropped(x), strict=True):
        assert not torch.equal(got, again)
        torch.testing.assert_close(got.unique(), expected.unique())
        assert abs((got == got.min()).float().mean() - 0.25) < 0.05
    assert torch.equal(first[3], first[3][..., :1, :1].expand_as(x))


def test_the_ends_of_the_range_and_values_that_are_not_finite(device):
    def dropped(x):
        return [functional.dropout(x, p) for p in (0.0, 1.0)], functional.dropout(x, 0.5)

    x = torch.tensor([torch.nan, torch.inf, -torch.inf, 2], device=device).repeat(99, 1)
    (ends, halved), (expected, _) = compiled(dropped)(x), dropped(x)
    torch.testing.assert_close(ends, expected, equal_nan=True)
    assert halved[:, 0].isnan().all() and {*halved[:, 3].tolist()} == {0, 4}
    assert {*halved[:, 1].nan_to_num(0, 1).tolist()} == {0, 1}
    with pytest.raises(RuntimeError, match="probability"):
        compiled(lambda x: torch.dropout(x, 1.5, True))(x)


def test_the_backward_pass_recomputes_the_mask_at_any_length(device):
    ours = compiled(lambda x: functional.dropout(x, 0.1), graphs := [], dynamic=True)
    for length in (50, 77):
        x, saved = torch.ones(length, 9, dtype=torch.bfloat16, device=device).requires_grad_(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):  # noqa: B023
            y = ours(x)
        y.sum().backward()
        assert torch.equal(x.grad, y) and [t.numel() for t in saved] == [1]
    assert [left_in_pytorch(graph) for graph in graphs] == [[DRAW], []]


class SavesAMask(torch.autograd.Function):
    """Its first draw is dead code in an inference graph, and its second is in no forward pass."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(functional.dropout(torch.ones_like(x), 0.5))
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient + (context.saved_tensors[0] + functional.dropout(gradient, 0.5) > 1e9)


def block(x):
    """For x = 1, the gradient of its sum is twice its result, if the masks are repeated."""
    return functional.dropout(functional.dropout(x, 0.3) * x, 0.3) / 2


def assert_gradient_has_the_same_masks(function, device, power=2):
    x = torch.ones(20, 30, device=device, requires_grad=True)
    y = function(x)
    y.sum().backward()
    assert 0 < y.count_nonzero() < y.numel()
    torch.testing.assert_close(x.grad, power * y.detach())


@pytest.mark.parametrize(
    "policy", [None, CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.MUST_SAVE]
)
def test_a_checkpoint_in_a_graph_repeats_the_masks(device, policy):
    contexts = partial(create_selective_checkpoint_contexts, lambda *_, **__: policy)
    options = {"use_reentrant": False} | ({} if policy is None else {"context_fn": contexts})

    def blocks(x):
        return checkpoint(block, checkpoint(block, x, **options), **options)

    assert_gradient_has_the_same_masks(compiled(blocks, graphs := []), device, power=4)
    assert segment_counts(graphs) == [1, 1]
    assert [left_in_pytorch(graph) for graph in graphs] == [[DRAW], []]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_around_graphs_repeats_the_masks(device, is_reentrant):
    first, second = compiled(lambda x: block(SavesAMask.apply(x))), compiled(block)
    around = partial(checkpoint, lambda x: second(first(x)), use_reentrant=is_reentrant)
    assert_gradient_has_the_same_masks(around, device, power=4)


def test_the_first_seeds_and_the_next_draw_do_not_depend_on_the_count(device):
    def draws(count):
        torch.manual_seed(0)
        return draw_seeds(count, torch.device(device))[:2], torch.rand(3, device=device)

    torch.testing.assert_close(draws(2), draws(99), rtol=0, atol=0)


@pytest.mark.parametrize("is_saved", [True, False])
def test_other_draws_stay_in_pytorch_and_survive_a_checkpoint(device, is_saved):
    def draw(x):
        if is_saved:
            return torch.rand(x.shape, device=x.device) < 0.5
        return torch.bernoulli(x.detach() / 2)

    def noisy(x):
        return checkpoint(lambda x: (x * draw(x)).square(), x, use_reentrant=False)

    ours = compiled(noisy, graphs := [], fallback=True)
    assert_gradient_has_the_same_masks(ours, device)
    assert not is_saved or segment_counts(graphs) == [1, 1]
    if is_saved or device == "cpu":  # on a GPU, PyTorch repeats a draw with a generator of its own
        results = []
        for function in (ours, noisy):
            torch.manual_seed(1)
            results.append(function(torch.ones(20, 30, device=device, requires_grad=True)))
        assert torch.equal(*results)


def test_dropout_beside_a_result_that_is_only_a_view(device):
    """Such a graph has no tangents, and PyTorch partitions it in another way."""
    x, y = torch.ones(99, device=device, requires_grad=True), torch.ones(99, device=device)
    _, dropped = compiled(lambda x, y: (x[1:], functional.dropout(y, 0.5)))(x, y)
    assert {*dropped.tolist()} == {0, 2}


def test_each_replay_of_a_cuda_graph_has_a_new_mask(device):
    if device == "cpu":
        pytest.skip("CUDA graphs need a GPU")
    x, ours = torch.ones(999, device=device), compiled(lambda x: functional.dropout(x, 0.5))
    ours(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = ours(x)
    masks = []
    for seed in (1, None, 1):
        if seed:
            torch.manual_seed(seed)
        graph.replay()
        masks.append(y.clone())
    assert torch.equal(masks[0], masks[2]) and not torch.equal(masks[0], masks[1])
