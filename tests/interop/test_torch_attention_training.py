"""`scaled_dot_product_attention` as our own operator, forward and backward, against eager."""

from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from transformers.integrations.sdpa_attention import repeat_kv

from cuelist._torch import attention_operators as operators
from cuelist._torch.segment import Segment
from tests.interop.test_torch_backend import assert_close, compiled
from tests.support.torch_backend import fresh_compiler  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

aten, attend = torch.ops.aten, functional.scaled_dot_product_attention


def leaves(device, *shapes, dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]


def with_gradients(function, *given):
    result = function(*given)
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).to(result)
    return result, *torch.autograd.grad(result, [x for x in given if x.requires_grad], weights)


def check(function, *given, eager=None, bound=1e-5):
    """Returns the forward and the backward graph."""
    graphs = []
    got = with_gradients(compiled(function, graphs, fallback=False), *given)
    for found, wanted in zip(got, with_gradients(eager or function, *given), strict=True):
        assert_close(found, wanted, bound)
    return graphs


def calls(graph, target=operators.attention):
    return [node for node in graph._module.graph.nodes if node.target is target]


CASES = {
    "more keys": ([(2, 2, 5, 8), (2, 2, 9, 8), (2, 2, 9, 16)], {"is_causal": True}),
    "more queries": ([(2, 2, 9, 8), (2, 2, 5, 8), (2, 2, 5, 8)], {"is_causal": True, "scale": 1}),
    "grouped": ([(2, 4, 5, 8), (2, 2, 6, 8), (2, 1, 6, 8)], {"enable_gqa": True}),
    "rank 2": ([(5, 8), (6, 8), (6, 8), (6,)], {}),
    "rank 3": ([(1, 5, 8), (3, 6, 8), (6, 8), (5, 6)], {}),
    "rank 5": ([(2, 3, 2, 5, 8), (3, 1, 6, 8), (2, 1, 2, 6, 8), (3, 1, 5, 6)], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_shapes_and_options(device, name):
    shapes, options = CASES[name]
    masks = [torch.rand(shape, device=device) < 0.7 for shape in shapes[3:]]
    forward, _ = check(lambda *x: attend(*x, **options), *leaves(device, *shapes[:3]), *masks)
    assert len(calls(forward)) == 1


@pytest.mark.parametrize(("dim", "mask_needs_gradient"), [(8, True), (520, False)])
def test_what_the_operator_cannot_serve_is_decomposed(device, dim, mask_needs_gradient):
    *operands, mask = leaves(device, *[(1, 2, 8, dim)] * 3, (1, 2, 8, 8))
    forward, _ = check(attend, *operands, mask.requires_grad_(mask_needs_gradient))
    assert not calls(forward)


def test_autocast(device):
    def function(q, k, v, mask):
        with torch.autocast(q.device.type, torch.bfloat16):
            return attend(q, k, v, mask)

    mask = torch.randn(24, 24, device=device)
    check(function, *leaves(device, *[(1, 2, 24, 8)] * 3), mask, bound=3e-2)


def test_repeated_heads_are_not_copied_and_results_need_no_copy(device):
    def function(q, k, v, mask):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return attend(q, repeat_kv(k, 2), repeat_kv(v, 2), mask).transpose(1, 2).contiguous()

    mask = torch.ones(2, 1, 6, 6, dtype=torch.bool, device=device).tril()
    for graph in check(function, *leaves(device, (2, 6, 4, 8), *[(2, 6, 2, 8)] * 2), mask):
        (step,) = graph.steps
        names = {launch.name.partition("_")[0] for launch in step.plan.launches}
        assert names - {"clear"} == {
            "attention"
        }  # on a GPU, a flag of the backward pass is cleared


@torch.no_grad()
def test_heads_that_change_after_they_were_repeated(device):
    def function(q, k):
        k = k.clone()
        keys, values = repeat_kv(k, 2), repeat_kv(k, 2)
        k.zero_()
        return attend(q, keys, values)

    given = leaves(device, (1, 4, 3, 8), (1, 2, 5, 8))
    assert_close(compiled(function, fallback=False)(*given), function(*given))


def test_a_result_can_be_viewed_as_in_eager(device):
    """With values of another dim, the CPU's result is contiguous whatever the order of q."""

    def function(q, v):
        result = attend(q.transpose(1, 2), q.transpose(1, 2), v)
        return result.view(-1) if result.is_contiguous() else result.transpose(1, 2).view(-1)

    check(function, *leaves(device, (2, 5, 3, 8), (2, 3, 5, 16)))


def test_multi_head_attention(device):
    layer = torch.nn.MultiheadAttention(16, 2, batch_first=True).to(device)
    padding = torch.arange(5, device=device) >= torch.tensor([[5], [3]], device=device)
    forward, _ = check(
        lambda x: layer(x, x, x, padding, need_weights=False)[0], *leaves(device, (2, 5, 16))
    )
    assert len(calls(forward)) == 1


def flash(q, k, v):
    return aten._scaled_dot_product_flash_attention(q, k, v, 0.0, is_causal=True, scale=None)[0]


def efficient(q, k, v):
    unused = dict.fromkeys(("bias", "cu_seqlens_q", "cu_seqlens_k", "max_seqlen_q", "max_seqlen_k"))
    operands = [x.transpose(1, 2) for x in (q, k, v)]
    options = {"dropout_p": 0.0, "custom_mask_type": 2, "compute_log_sumexp": True}
    return aten._efficient_attention_forward(*operands, **unused, **options)[0].transpose(1, 2)


@pytest.mark.parametrize("kernel", [None, flash, efficient])
def test_causal_lower_right_and_the_kernels_that_it_calls_on_a_gpu(device, kernel):
    bias = causal_lower_right(3, 7)
    mask = torch.ones(3, 7, dtype=torch.bool, device=device).tril(4)
    given = leaves(device, (1, 2, 3, 8), *[(1, 2, 7, 8)] * 2)
    check(kernel or (lambda *x: attend(*x, bias)), *given, eager=lambda *x: attend(*x, mask))


@pytest.mark.parametrize("saves", [False, True])
def test_checkpoints_follow_a_policy_for_pytorchs_kernels(device, saves):
    saved = [aten._scaled_dot_product_efficient_attention.default] * saves
    contexts = partial(create_selective_checkpoint_contexts, saved)

    def block(x):
        return attend(x * 2, x, x).sin()

    _, backward = check(
        lambda x: checkpoint(block, x, use_reentrant=False, context_fn=contexts),
        *leaves(device, (1, 2, 5, 8)),
        eager=block,
    )
    assert len(calls(backward)) == (not saves)


@torch.no_grad()
def test_lengths_share_one_graph(device):
    graphs = []
    ours = compiled(lambda x, mask: attend(x, x, x, mask), graphs, fallback=False)
    for length in (5, 7, 8, 16):
        x, mask = torch.randn(2, 2, length, 8, device=device), torch.rand(length, device=device)
        assert_close(ours(x, mask.expand(length, length) > 0.2), attend(x, x, x, mask[None] > 0.2))
    assert len(graphs) == 2


@torch.no_grad()
def test_a_mask_that_is_larger_than_the_scores_is_refused(device):
    x, mask = torch.randn(1, 2, 5, 8, device=device), torch.randn(3, 2, 5, 5, device=device)
    with pytest.raises(RuntimeError, match="expand"):
        compiled(lambda: attend(x, x, x, mask))()


def test_dropout_follows_the_seed_and_the_formula(device):
    def function(q, k, v):
        return attend(q, k, v, dropout_p=0.25, is_causal=True)

    def seeded(*given):
        torch.manual_seed(5)
        return ours(*given)

    def formula(q, k, v):
        return (attend(q, k, identity, is_causal=True) * kept / 0.75) @ v

    graphs, given = [], leaves(device, *[(2, 2, 16, 16)] * 3)
    ours = compiled(function, graphs, fallback=False)
    identity = torch.eye(16, device=device).repeat(2, 2, 1, 1)
    kept = seeded(*given[:2], identity.clone().requires_grad_()) != 0
    assert 0.65 < kept.sum() / (4 * 136) < 0.85
    got = with_gradients(seeded, *given)
    for found, wanted in zip(got, with_gradients(formula, *given), strict=True):
        assert_close(found, wanted)
    assert not torch.equal(ours(*given), got[0])
    assert [sum(isinstance(step, Segment) for step in graph.steps) for graph in graphs] == [1, 1]


@pytest.mark.parametrize("mask_type", [torch.bool, torch.float32])
def test_the_operator_gives_the_same_in_pytorch(device, mask_type):
    """That is how a node that falls back runs, so its other pass must drop the same weights."""
    q, k, v = leaves(device, (2, 4, 9, 8), *[(2, 2, 6, 8)] * 2)
    mask = (torch.rand(9, 6, device=device) < 0.7).to(mask_type)
    seed = torch.tensor(-(2**62) - 12345, device=device)
    check(lambda *x: operators.attention(*x, 0.3, True, None)[0], q, k, v, mask, seed)
