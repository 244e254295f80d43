"""Symbolic sizes run padded, on plans for classes of sizes, and padding never shows in a result."""

from itertools import cycle

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from cuelist._torch import graph as graph_module
from cuelist._torch import partition_cache
from cuelist._torch.partition import TrueSizeStep
from cuelist._torch.segment import Segment
from tests.interop.test_torch_backend import bert, gpt2, llama, text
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
        x.flip(0, 1).roll(2, 1),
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


def centred(x):
    return x - x.mean(1, keepdim=True)


def test_thousands_of_lengths_need_few_plans_and_none_runs_in_pytorch(device, monkeypatch):
    monkeypatch.setattr(graph_module, "MAX_REMEMBERED_CALLS", 50)
    ours = compiled(centred, graphs := [], dynamic=True, fallback=False)
    for length in range(5, 2000, 1 if device == "cuda" else 9):
        x = torch.randn(2, length, 4, device=device)
        assert_same(ours(x), centred(x))
    (graph,) = graphs
    assert graph.plan_count <= 18 and len(graph._calls) == 50


def test_the_least_recently_used_plan_makes_room(device, monkeypatch):
    monkeypatch.setattr(partition_cache, "MAX_PARTITIONS", 2)
    monkeypatch.setattr(partition_cache, "TOLERATED_LOSS", 0.0)
    ours, partitions = compiled(centred, graphs := []), []
    for length in (20, 40, 20, 80, 20, 40):
        x = batch(device, 2, length)
        assert_same(ours(x), centred(x))
        partitions.append(graphs[0]._latest.partition)
    assert graphs[0].plan_count == 2
    assert partitions[0] is partitions[4] and partitions[1] is not partitions[5]


def test_a_size_that_keeps_coming_gets_narrower_classes_and_then_no_padding(device, monkeypatch):
    monkeypatch.setattr(partition_cache, "PLANNING_PRICE", 3 * partition_cache.STAGING_PRICE)
    ours, capacities = compiled(centred, graphs := []), []
    for length in (1000, *[197] * 12):
        x = batch(device, 2, length)
        assert_same(ours(x), centred(x))
        capacities.append(graphs[0]._latest.key.capacities)
    assert list(dict.fromkeys(capacities)) == [(2, 1024), (2, 256), (2, 208), None]


def test_strides_aliases_and_updates_are_eagers(device):
    def function(state, x):
        state[:, 1:] += x[:, :-1]
        turned = x.transpose(0, 1) * 2
        return state, x[1:], turned, turned[-1], turned.unfold(0, 2, 1).sum(-1), x.shape[1] * 2

    ours = compiled(function, dynamic=True, fallback=False)
    # The last fills its class, so that the plan works on the tensors themselves.
    for count, length, step in ((5, 7, 2), (7, 9, 2), (5, 7, 1), (6, 12, 1)):
        x = torch.randn(count, length * step * 3 + 1, device=device)[:, 1::step]
        x, states = x.unflatten(1, (length, 3)), torch.ones(2, count, length, 3, device=device)
        state = states[0].clone()
        got, expected = ours(state, x), function(states[1], x)
        torch.testing.assert_close(got, expected, rtol=0, atol=0, check_stride=True)
        assert [t.data_ptr() for t in (got[0], got[1], got[3])] == [
            t.data_ptr() for t in (state, x[1], got[2][-1])
        ]


def test_many_tensors_of_any_rank_and_type_go_into_padding_and_out(device):
    def function(parts):
        return [torch.flip(part, [1]) for part in parts]

    shapes = [(5, 7, 9, 11, 13), *[(5, 3001 + n % 3) for n in range(42)]]
    types = cycle([torch.bool, torch.int16, torch.float32, torch.float64])
    parts = [torch.randint(-99, 99, s, device=device).relu().to(next(types)) for s in shapes]
    got = compiled(function, dynamic=True, fallback=False)(parts)
    assert all(map(torch.equal, got, function(parts)))


def test_what_has_no_rule_is_planned_for_each_size_and_pytorch_sees_true_sizes(device):
    def function(x):
        x = functional.layer_norm(spoiled(x).mT, x.shape[1:2])
        x = torch.fft.irfft(torch.fft.rfft(x.sin()), x.shape[2]) + x
        return x[x > 0].sum() + x.mean()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        ours = compiled(function, graphs := [])
        for length in (17, 19):
            x = batch(device, 9, length).requires_grad_()
            got, expected = ours(x), function(x)
            assert_same(got, expected)
            assert_same(*[torch.autograd.grad(y, x) for y in (got, expected)])
    assert TrueSizeStep in kinds_of_steps(graphs[0])


def test_an_axis_may_be_empty_in_one_call(device):
    def function(x):
        return x[:, 2:].sum(1), torch.cat([x[:, 2:], x], 1)

    ours = compiled(function, fallback=False)
    for length in (9, 2, 3):
        x = torch.randn(3, length, 4, device=device)
        assert_same(ours(x), function(x))


def test_numbers_that_vary_share_a_plan(device):
    def function(x, shift, factor):
        return (x + shift) * factor

    ours, x = compiled(function, graphs := []), torch.randn(5, device=device)
    for shift in range(2, 9):
        factor = torch.tensor(shift / 3, dtype=torch.float64)  # on the CPU, whatever the device
        assert_same(ours(x, shift, factor), function(x, shift, factor))
    assert [graph.plan_count for graph in graphs] == [1, 1]


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("index", [17, 23, 24, -18])
def test_an_index_into_the_padding_fails_and_is_named(device, index):
    ours = compiled(lambda x, indices: x[:, indices])
    with pytest.raises(IndexError, match=f"Index {index} .* from -17 to 16"):
        ours(batch(device, 2, 17), torch.tensor([0, index]))


@torch.no_grad()
def test_bert_takes_any_batch_with_one_segment(device):
    model = bert().to(device).eval()
    ours = compiled(model, graphs := [], fallback=False)
    for count, length in ((3, 20), (5, 37), (6, 41), (2, 500), (7, 3)):
        inputs = text(device, length, count)
        assert_same(ours(**inputs)[0], model(**inputs)[0])
    assert [kinds_of_steps(graph) for graph in graphs] == [[Segment], [Segment]]


@pytest.mark.parametrize("make", [gpt2, llama])
def test_a_model_trains_on_lengths_that_vary(device, make):
    model = make().to(device)
    model.loss_type = "ForCausalLM"  # or GPT-2 logs a warning, at which Dynamo ends its graph
    ours = compiled(model, graphs := [], fallback=False)
    for count, length in ((9, 21), (10, 23)):
        inputs = text(device, length, count)
        for tensor in inputs.values():
            torch._dynamo.mark_dynamic(tensor, [0, 1])
        inputs |= {"labels": inputs["input_ids"], "use_cache": False}
        losses = [call(**inputs).loss for call in (ours, model)]
        assert_same(*[torch.autograd.grad(loss, list(model.parameters())) for loss in losses])
    assert [graph.plan_count for graph in graphs] == [1, 1]
    assert [kinds_of_steps(graph).count(Segment) for graph in graphs] == [1, 1]


def test_dropout_draws_the_same_masks_with_padding_as_without(device):
    def function(x):
        heads = x[:, None]
        attended = functional.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.3)
        return functional.dropout((x + attended[:, 0]).flatten(0, 1), 0.5)

    results = []
    for x in (padded := batch(device, 9, 17), padded.clone()):
        torch.compiler.reset()
        torch.manual_seed(1)
        y = compiled(function, fallback=False)(x.requires_grad_())
        results.append((y, torch.autograd.grad(y.sin().sum(), x)))
    assert_same(*results)


@pytest.mark.parametrize("masking", ["none", "causal", "bool", "float"])
def test_attention_ignores_padded_queries_and_keys(device, masking):
    def function(q, k, bias):
        mask = {"bool": bias > -1, "float": spoiled(bias)}.get(masking)
        q, k = (spoiled(x).repeat(1, 1, 4)[:, None] for x in (q, k))
        return functional.scaled_dot_product_attention(q, k, k, mask, is_causal=masking == "causal")

    ours = compiled(function, graphs := [], fallback=False)
    for queries, keys in ((25, 17), (17, 70)):
        q, k = (batch(device, 9, length).requires_grad_() for length in (queries, keys))
        torch._dynamo.mark_dynamic(bias := torch.randn(queries, keys, device=device), [0, 1])
        got, expected = ours(q, k, bias), function(q, k, bias)
        assert_same(got, expected)
        assert_same(*[torch.autograd.grad(y.sin().sum(), (q, k)) for y in (got, expected)])
    assert all(TrueSizeStep not in kinds_of_steps(graph) for graph in graphs)


def test_compiled_autograd_gets_true_sizes_or_an_error_that_names_the_switch(device):
    def gradient(function):
        x = batch(device, 9, 17).detach().copy_(values).requires_grad_()
        torch._dynamo.mark_dynamic(x, [0, 1])
        loss = function(x).sum()
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            loss.backward()
        return x.grad

    values = torch.randn(9, 17, 4, device=device)
    with pytest.raises(Exception, match=r"config\.compiled_autograd"):
        gradient(compiled(torch.sin))
    torch.compiler.reset()
    with torch._dynamo.config.patch(compiled_autograd=True):
        assert_same(gradient(compiled(torch.sin)), values.cos())


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@torch.no_grad()
def test_a_padded_call_joins_a_cuda_graph(device):
    x, ours = batch(device, 9, 17), compiled(centred)
    ours(x)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        y = ours(x)
    x.normal_()
    captured.replay()
    assert_same(y, centred(x))
