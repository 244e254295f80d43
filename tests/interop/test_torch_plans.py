"""The backend's rewrites for training and decoding: values against eager, and the plans' shapes."""

import copy
import math

import pytest
import torch
from torch.nn import functional

from tests.support import torch_backend
from tests.support.torch_backend import fresh_compiler  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

aten = torch.ops.aten


def compiled(function, graphs):
    return torch_backend.compiled(function, graphs, fallback=False)


def targets_in(graph):
    return [node.target for node in graph._module.graph.nodes if node.op == "call_function"]


def launches_in(graph):
    return [launch.name for step in graph.steps for launch in step._routine.schedule.launches]


def with_gradients(function, *arguments):
    """Return the result, and its gradient for each argument that asks for one."""
    result = function(*arguments)
    weights = torch.linspace(0.5, 2, result.numel(), device=result.device).reshape(result.shape)
    wanted = [x for x in arguments if x.requires_grad]
    return result, *torch.autograd.grad(result, wanted, weights.to(result.dtype))


def assert_trains_as_eager(function, *arguments, **tolerances):
    """Return the graphs of the forward and the backward pass."""
    graphs = []
    got = with_gradients(compiled(function, graphs), *arguments)
    expected = with_gradients(function, *arguments)
    torch.testing.assert_close(got, expected, equal_nan=True, **tolerances)
    return graphs


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((6, 11), {"reduction": "sum", "ignore_index": 3}),
        ((6, 11), {"reduction": "none", "weight": True}),
        ((6, 11), {"label_smoothing": 0.2, "weight": True}),
        ((2, 11, 3, 2), {"weight": True}),
        ((2, 11, 3), {"reduction": "none"}),
        ((11,), {"reduction": "none", "weight": True}),
    ],
)
def test_cross_entropy_matches_eager(device, shape, options):
    logits = torch.randn(shape, device=device, requires_grad=True)
    labels = torch.randint(11, shape[:1] + shape[2:] if shape[1:] else (), device=device)
    if labels.ndim:
        labels.view(-1)[1] = options.get("ignore_index", -100)
    if "weight" in options:
        options = options | {"weight": torch.rand(11, device=device)}
    assert_trains_as_eager(lambda x, y: functional.cross_entropy(x, y, **options), logits, labels)


def test_cross_entropy_treats_values_that_are_not_finite_as_eager_does(device):
    logits = torch.randn(7, 5, device=device)
    logits[[0, 1, 2, 3, 4], 2] = torch.tensor([-1, -1, 1, math.nan, math.nan]).to(device) * math.inf
    logits[5], logits[6] = -math.inf, logits[6] + 1e6
    labels = torch.tensor([0, 2, 0, 0, -100, 1, 4], device=device)
    assert_trains_as_eager(
        lambda x, y: functional.cross_entropy(x, y, reduction="none"),
        logits.requires_grad_(),
        labels,
    )


def language_loss(logits, labels):
    return functional.cross_entropy(logits.float().view(-1, logits.shape[-1]), labels.view(-1))


def test_cross_entropy_keeps_nothing_as_large_as_the_logits_but_those(device):
    logits = torch.randn(2, 8, 5001, device=device).bfloat16().requires_grad_()
    labels = torch.randint(5001, (2, 8), device=device)
    forward, backward = assert_trains_as_eager(language_loss, logits, labels)
    saved = [node.meta["val"] for node in backward._module.graph.nodes if node.op == "placeholder"]
    assert [x.dtype for x in saved if x.numel() > 64] == [torch.bfloat16]
    assert targets_in(backward).count(aten.sum.dim_IntList) == 0
    assert all(graph.steps[0].plan.memory_bytes < logits.nbytes for graph in (forward, backward))


def test_the_gradient_of_a_16_bit_cross_entropy_sums_over_no_row(device):
    logits = torch.randn(4, 9, device=device).bfloat16().requires_grad_()
    labels = torch.tensor([0, -100, 8, 3], device=device)
    _, backward = assert_trains_as_eager(
        lambda x, y: functional.cross_entropy(x, y) + 1, logits, labels, rtol=0.02, atol=2e-3
    )
    assert aten.sum.dim_IntList not in targets_in(backward)


def test_the_rewrites_serve_every_size_with_one_graph(device):
    def loss(table, ids):
        return language_loss(spelled_out_gelu(functional.embedding(ids, table)) @ table.T, ids)

    graphs, table = [], torch.randn(13, 4, device=device, requires_grad=True)
    function = compiled(loss, graphs)
    for length in (5, 9):
        ids = torch.randint(13, (3, length), device=device)
        torch._dynamo.mark_dynamic(ids, 1)
        got, expected = (with_gradients(f, table, ids) for f in (function, loss))
        torch.testing.assert_close(got, expected)
    assert len(graphs) == 2
    assert aten.full.default not in targets_in(graphs[1]), "the head's gradient replaces the zeros"


@pytest.mark.parametrize("label", [-1, 11])
def test_a_bad_label_raises_on_the_cpu(label):
    weight = torch.rand(11)
    function = compiled(lambda x, y: functional.cross_entropy(x, y, weight), [])
    with pytest.raises(IndexError):
        function(torch.randn(2, 11, requires_grad=True), torch.tensor([3, label]))


def test_the_sum_of_a_one_hot_line_is_zero_for_a_position_outside_it(device):
    def total(index, values):
        is_chosen = torch.arange(4, device=device).view(1, 4) == index
        return torch.where(is_chosen, values, 0).sum([1], keepdim=True)

    graphs, index = [], torch.tensor([[-1], [0], [3], [4]], device=device)
    values = torch.tensor([[math.nan], [2.0], [3.0], [4.0]], device=device)
    assert compiled(total, graphs)(index, values).flatten().tolist() == [0, 2, 3, 0]
    assert aten.sum.dim_IntList not in targets_in(graphs[0])


@pytest.mark.parametrize("options", [{"padding_idx": 2}, {"scale_grad_by_freq": True}])
def test_the_gradient_of_an_embedding_matches_eager(device, options):
    table = torch.randn(5, 4, device=device, requires_grad=True)
    ids = torch.tensor([[2, 0, 2], [4, 4, 4]], device=device, dtype=torch.int32)
    assert_trains_as_eager(lambda w, i: functional.embedding(i, w, **options), table, ids)


def test_the_gradient_of_a_16_bit_embedding_is_summed_in_float32(device):
    table = torch.zeros(3, 4, device=device, dtype=torch.bfloat16, requires_grad=True)
    ids = torch.ones(1024, dtype=torch.int64, device=device)
    compiled(lambda w: functional.embedding(ids, w).sum(), [])(table).backward()
    assert table.grad[:, 0].tolist() == [0, 1024, 0]


def spelled_out_gelu(x, cubic=0.044715):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + cubic * torch.pow(x, 3.0))))


def factored_gelu(x):
    x = x + 0.25
    return x * 0.5 * (1.0 + torch.tanh(0.7978845608 * x * (1 + 0.044715 * x * x)))


def gelu_whose_tanh_is_used_again(x):
    tanh = torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x**3))
    return 0.5 * x * (1.0 + tanh) + tanh


@pytest.mark.parametrize(
    ("function", "is_gelu"),
    [
        (spelled_out_gelu, True),
        (factored_gelu, True),
        (functional.gelu, True),
        (lambda x: spelled_out_gelu(x, 0.045), False),
        (gelu_whose_tanh_is_used_again, False),
    ],
)
def test_only_the_formula_of_gelu_becomes_that_operator(device, function, is_gelu):
    x = torch.tensor([-30, -4, -1, 0, 0.3, 2, 5, 30, math.nan], device=device, requires_grad=True)
    _, backward = assert_trains_as_eager(lambda x: function(x) + x, x)
    assert (aten.gelu_backward.default in targets_in(backward)) == is_gelu


def test_gelu_is_left_as_it_is_if_its_input_changes_on_the_way(device):
    def function(x):
        tanh = torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x**3))
        x.add_(1)
        return 0.5 * x * (1.0 + tanh)

    x = torch.randn(9, device=device)
    torch.testing.assert_close(compiled(function, [])(x.clone()), function(x))


def test_the_gradients_of_slices_need_no_zeros_in_memory(device):
    def rotated(x):
        return torch.cat([-x[:, 4:], x[:, :4]], -1) * x

    _, backward = assert_trains_as_eager(rotated, torch.randn(3, 8, device=device).requires_grad_())
    assert len(launches_in(backward)) == 1


def test_both_gradients_of_a_gated_unit_come_before_the_products_that_use_them(device):
    def gated(x, gate, up):
        return (functional.silu(x @ gate) * (x @ up)) @ up.T

    arguments = [torch.randn(6, 6, device=device, requires_grad=True) for _ in range(3)]
    _, backward = assert_trains_as_eager(gated, *arguments, rtol=1e-4, atol=1e-4)
    targets = targets_in(backward)
    products = [n for n, target in enumerate(targets) if target is aten.mm.default]
    assert aten.mul.Tensor not in targets[products[2] :]


def test_no_gradient_is_stored_across_an_operator_that_stays_in_pytorch(device):
    def branches(x, y, kernel):
        return (x.sin() + functional.conv1d(y, kernel, padding=1)).cumsum(-1)

    shapes, graphs = [(2, 3, 8), (2, 3, 8), (3, 3, 3)], []
    arguments = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    torch_backend.compiled(branches, graphs)(*arguments).sum().backward()
    targets = targets_in(graphs[1])
    after_convolution = targets[targets.index(aten.convolution_backward.default) :]
    assert aten.cos.default in after_convolution and aten.mul.Tensor in after_convolution


def test_several_indices_pick_from_a_view_and_wrap(device):
    x = torch.randn(6, 5, 3, device=device)[1::2].transpose(0, 1)
    rows, columns = (torch.tensor(i, device=device) for i in ([[-5], [4], [-1]], [2, -3, 0, -1]))
    got = compiled(lambda x, i, j: x[i, j], [])(x, rows, columns)
    assert torch.equal(got, x[rows, columns])


@pytest.mark.parametrize(("axis", "is_norm"), [(-1, True), (0, False)])
def test_only_a_norm_along_rows_becomes_that_operator(device, axis, is_norm):
    def norm(x, weight):
        wide = x.float()
        return (wide * torch.rsqrt((wide**2).mean(axis, keepdim=True) + 0.5) * weight).to(x.dtype)

    graphs, (*rows, weight) = [], torch.randn(12, 8, device=device).half()
    arguments = torch.stack(rows), weight
    torch._dynamo.mark_dynamic(arguments[0], 0)
    torch.testing.assert_close(compiled(norm, graphs)(*arguments), norm(*arguments))
    assert (aten.rms_norm.default in targets_in(graphs[0])) == is_norm


class CachedLayers(torch.nn.Module):
    """Each layer normalises a token, and writes it to a cache at a place of its own."""

    def __init__(self, dtype):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.rand(64, dtype=dtype))
        self.layers = torch.nn.ModuleList(torch.nn.Linear(64, 64, dtype=dtype) for _ in range(3))
        for number, layer in enumerate(self.layers):
            layer.register_buffer("cache", torch.randn(4096, 64, dtype=dtype))
            layer.register_buffer("length", torch.tensor(number))

    def forward(self, x):
        for layer in self.layers:
            wide = x.float()
            normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
            place = torch.arange(1, device=x.device) + layer.length
            layer.cache.index_copy_(0, place, layer(self.gain * normed.to(x.dtype)))
            layer.length.add_(1)
            x = x + layer.cache[:4].sum(0, keepdim=True)
        return x


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.bfloat16, 0.07)])
def test_decoding_updates_its_caches_in_place_and_checks_them_together(device, dtype, bound):
    eager, graphs = CachedLayers(dtype).to(device), []
    ours = copy.deepcopy(eager)
    function = compiled(ours, graphs)
    with torch.no_grad():
        for x in torch.randn(2, 1, 64, dtype=dtype, device=device):
            torch.testing.assert_close(function(x), eager(x), rtol=0, atol=bound)
    torch.testing.assert_close(ours.state_dict(), eager.state_dict(), rtol=0, atol=bound)
    (graph,) = graphs
    names = launches_in(graph)
    assert graph.steps[0].plan.memory_bytes < eager.layers[0].cache.nbytes
    assert names.count("check_range") == 1
    assert sum(name.startswith("gemm") and "rms_norm" in name for name in names) == 3


def test_a_bad_place_in_any_layer_raises_on_the_cpu():
    model = CachedLayers(torch.float32)
    model.layers[2].length.fill_(-1)
    with torch.no_grad(), pytest.raises(IndexError):
        compiled(model, [])(torch.randn(1, 64))
