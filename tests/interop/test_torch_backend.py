"""`torch.compile` with our backend, against eager PyTorch."""

import copy
from contextlib import suppress

import pytest
import torch
import transformers as hf
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import cuelist as cl
import cuelist.torch
from cuelist._torch import graph
from tests.support.checks import run_script
from tests.support.torch_backend import compiled

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch and transformers

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


@pytest.fixture(autouse=True)
def fresh(device):
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False


def assert_close(got, expected, bound=1e-5):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert (got.double() - expected).abs().max() <= bound * expected.abs().max()


def text(device, length=9, count=3):
    ids = torch.randint(1, 99, (count, length), device=device)
    lengths = torch.tensor([[length], [2], *[[length - 1]] * (count - 2)], device=device)
    return {
        "input_ids": ids,
        "attention_mask": (torch.arange(length, device=device) < lengths).long(),
    }


def bert():
    return hf.BertModel(hf.BertConfig(vocab_size=99, **SIZES))


def llama():
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=99, num_key_value_heads=2, **SIZES))


def gpt2(dropout=0.0):
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)
    return hf.GPT2LMHeadModel(
        hf.GPT2Config(vocab_size=99, n_embd=64, n_layer=2, n_head=4, use_cache=False, **drops)
    )


def vit():
    return hf.ViTModel(hf.ViTConfig(image_size=32, patch_size=8, **SIZES))


def resnet():
    return hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]))


def test_the_entry_point_needs_no_import_and_ours_needs_no_pytorch(device):
    if "cuelist" not in torch.compiler.list_backends():
        pytest.skip("cuelist is not installed")
    assert run_script("import sys, cuelist; print('torch' in sys.modules)", device) == ["False"]
    source = f"""
        import torch
        double = torch.compile(lambda x: x * 2, backend="cuelist", options={{"fallback": False}})
        print(double(torch.ones(2, device="{device}")).tolist())
    """
    assert run_script(source, device) == ["[2.0, 2.0]"]


@pytest.mark.parametrize("make", [bert, llama, gpt2, vit, resnet])
@torch.no_grad()
def test_models_equal_eager(device, make):
    model, is_visual = make().to(device).eval(), make in (vit, resnet)
    inputs = (
        {"pixel_values": torch.randn(2, 3, 32, 32, device=device)} if is_visual else text(device)
    )
    assert_close(compiled(model, fallback=is_visual)(**inputs)[0], model(**inputs)[0])


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_llama_generates_the_same_tokens(device, cache):
    model, ids = llama().to(device).eval(), text(device)["input_ids"]
    options = {
        "max_new_tokens": 5,
        "do_sample": False,
        "cache_implementation": cache,
        "disable_compile": True,
    }
    expected = model.generate(ids, **options)
    model.forward = compiled(model.forward, graphs := [])
    assert torch.equal(model.generate(ids, **options), expected)
    assert len(graphs) >= 2


@pytest.mark.parametrize(("make", "steps"), [(gpt2, 20), (resnet, 3)])
def test_training_follows_eager(device, make, steps):
    eager, ids = make().to(device), text(device)["input_ids"]
    ours, images, losses = copy.deepcopy(eager), torch.randn(4, 3, 32, 32, device=device), []
    for model, call in ((eager, eager), (ours, compiled(ours))):
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        torch.manual_seed(1)
        for _ in range(steps):
            loss = call(images)[0].square().mean() if make is resnet else call(ids, labels=ids).loss
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
    assert losses[steps - 1] < losses[0]
    assert_close(torch.stack(losses[steps:]), torch.stack(losses[:steps]), 1e-4)
    for got, expected in zip(ours.buffers(), eager.buffers(), strict=True):
        torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("queries", "keys"), [(1, 3), (5, 9), (9, 5)])
def test_causal_attention_lines_up_the_first_query(device, queries, keys):
    q, k, v = (torch.randn(1, 2, n, 16, device=device) for n in (queries, keys, keys))
    attend = compiled(functional.scaled_dot_product_attention, fallback=False)
    assert_close(
        attend(q, k, v, is_causal=True),
        functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    )


@torch.no_grad()
def test_explain_shows_the_fused_kernel_under_a_mask_and_what_stays(device):
    report = cuelist.torch.explain(bert().to(device).eval(), **text(device))
    assert "2 x attention" in report and "stay in PyTorch: 0." in report
    images = torch.randn(1, 3, 32, 32, device=device)
    assert "aten.convolution.default: cuelist lacks it" in cuelist.torch.explain(
        vit().to(device).eval(), images
    )
    with pytest.raises(cl.ArgumentError, match="convolution"):
        compiled(vit().to(device).eval(), fallback=False)(images)


@torch.no_grad()
def test_weights_may_be_misaligned_changed_and_replaced(device):
    layer, x = torch.nn.Linear(64, 64).to(device), torch.randn(70, 64, device=device)
    ours = compiled(layer)
    for change in (
        lambda: None,
        lambda: layer.weight.mul_(2),
        lambda: layer.load_state_dict(torch.nn.Linear(64, 64).to(device).state_dict(), assign=True),
        lambda: setattr(layer.weight, "data", torch.randn(4097, device=device)[1:].view(64, 64)),
    ):
        change()
        assert_close(ours(x), layer(x))
    layer.half()
    assert_close(ours(x.half()), layer(x.half()), 2e-3)


def test_mutation_aliases_and_strides_are_eagers(device):
    def function(cache, x):
        cache[1] = x[0]
        turned = x.t() * 2
        return cache, x[1:], None, turned, turned[0], torch.cat([x.new_empty(0), x]), x.clone()

    x, caches = torch.randn(3, 4, device=device), torch.zeros(2, 2, 4, device=device)
    got, expected = compiled(function, fallback=False)(caches[0], x), function(caches[1], x)
    torch.testing.assert_close(got, expected, rtol=0, atol=0, check_stride=True)
    assert torch.equal(*caches)
    assert [t.data_ptr() for t in (*got[:2], got[4])] == [
        t.data_ptr() for t in (caches, x[1], got[3])
    ]
    assert got[6].data_ptr() != x.data_ptr()
    only_views = compiled(lambda x: x.t()[1:].unsqueeze(0))(x)
    assert only_views.data_ptr() == x[:, 1].data_ptr() and only_views.shape == (1, 3, 3)


def test_nothing_is_overwritten_by_a_later_call(device):
    def function(x, w):
        return torch.tanh(x @ w).softmax(-1) @ w

    w, xs = (
        torch.randn(8, 8, device=device, requires_grad=True),
        torch.randn(12, 5, 8, device=device),
    )
    got, expected = (
        torch.stack(list(map(f, xs, [w] * 12))) for f in (compiled(function), function)
    )
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), w)[0] for y in (got, expected)))


@pytest.mark.parametrize("is_strided", [False, True])
def test_saved_values_share_one_block_that_the_result_is_not_in(device, is_strided):
    def function(x, w):
        hidden = (x @ w) @ w
        if is_strided:  # it counts from the start of the tensor's memory, in the backward pass too
            hidden = hidden * hidden.as_strided((5, 8), (8, 1), 0).detach()
        return (hidden @ w).tanh()

    def note(tensor):
        if tensor.shape in ((5, 8), (8, 5)) and tensor.data_ptr() != x.data_ptr():
            blocks.append(tensor.untyped_storage().data_ptr())
        return tensor

    x, w, blocks = torch.randn(5, 8, device=device), torch.randn(8, 8, device=device) / 4, []
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        got = compiled(function)(x, w.requires_grad_())
    assert got.untyped_storage().nbytes() == got.nbytes
    blocks = [block for block in blocks if block != got.data_ptr()]
    assert len(blocks) >= 2 and (is_strided or len(set(blocks)) == 1)
    assert_close(*[torch.autograd.grad(y.sum(), w)[0] for y in (got, function(x, w))])


def test_autocast_and_graph_breaks(device):
    layer = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.LayerNorm(32)).to(device)

    def function(x):
        with torch.autocast(device, torch.bfloat16):
            x = layer(x)
            return layer[0](x) if x.abs().sum() > 0 else x

    x = torch.randn(9, 32, device=device)
    assert_close(compiled(function)(x), function(x), 2e-2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.linalg.inv(torch.linalg.cholesky(x @ x.T + 1) * 2) + 1,
        lambda x: torch.linalg.solve(x * 2, x.exp()),
        lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x * 2,)) + 1,
        lambda x: checkpoint(torch.mm, x * 2, x, use_reentrant=False).tanh(),
        lambda x: torch.fft.irfft(torch.fft.rfft(x * 2) * 2) + 1,
    ],
    ids=["two side effects", "solve", "cond", "checkpoint", "complex"],
)
def test_what_only_pytorch_runs_keeps_its_values_and_gradients(device, function):
    x = (torch.eye(4, device=device) + torch.rand(4, 4, device=device) / 4).requires_grad_()
    got, expected = compiled(function)(x), function(x)
    assert_close(got, expected)
    assert_close(*[torch.autograd.grad(y.square().sum(), x)[0] for y in (got, expected)])


def test_a_singular_matrix_raises_though_its_inverse_is_not_used(device):
    def unused_inverse(x):
        return (torch.linalg.inv(x * 2), x + 1)[1]

    singular = torch.ones(3, 3, device=device)
    with suppress(torch.linalg.LinAlgError):
        torch.compile(unused_inverse, backend="aot_eager")(singular)
        pytest.skip("this PyTorch drops the check before any backend sees the graph")
    with pytest.raises(torch.linalg.LinAlgError):
        compiled(unused_inverse)(singular)


def test_linspace_gives_eagers_integers(device):
    def frames(x):
        return torch.linspace(0, 1000, 31, device=device).long() + x

    x = torch.zeros(31, dtype=torch.int64, device=device)
    assert torch.equal(compiled(frames)(x), frames(x))


def test_the_padding_of_labels_adds_no_loss(device):
    x = torch.tensor([[0.5, 0.2, 0.1], [0.3, 0.1, 0.9]], device=device)
    labels, loss = (
        torch.tensor([[-1, 0, 0], [2, -1, 0]], device=device),
        torch.nn.MultiLabelMarginLoss(),
    )
    for function in (loss, lambda x, labels: checkpoint(loss, x, labels, use_reentrant=False)):
        with pytest.warns(UserWarning, match="stays in PyTorch: multilabel_margin_loss"):
            assert compiled(function)(x, labels).item() == pytest.approx(0.1)
    with pytest.raises(Exception, match="ArgumentError: multilabel_margin_loss"):
        compiled(loss, fallback=False)(x, labels)


@pytest.mark.parametrize("device", ["cpu"])
def test_a_bad_index_raises_and_the_current_engine_stays(device):
    table, look_up = torch.randn(5, 2), compiled(functional.embedding)
    with cl.Engine("cpu") as engine:
        with pytest.raises(IndexError, match="Index -1 "):
            look_up(torch.tensor([-1]), table)
        assert cl.current_engine() is engine
        assert torch.equal(look_up(torch.tensor([1]), table), table[1:2])


def test_the_precision_follows_the_latest_switch(device):
    try:
        torch.set_float32_matmul_precision("high")
        assert graph._global_precision() == "fast"
        torch.backends.cuda.matmul.fp32_precision = "ieee"
        assert graph._global_precision() == "fp32"
        torch.backends.cuda.matmul.allow_tf32 = True
        assert graph._global_precision() == "fast"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert graph._global_precision() == "fp32"


def test_masks_of_the_lowest_float(device):
    q, mask = torch.randn(2, 2, 70, 16, device=device), torch.zeros(2, 1, 70, 70, device=device)
    mask[0, ..., 40:] = mask[1, :, 3] = torch.finfo().min
    attend = functional.scaled_dot_product_attention
    got, expected = compiled(attend, fallback=False)(q, q, q, mask), attend(q, q, q, mask)
    assert_close(got[0], expected[0])
    assert_close(got[1, :, 3], q[1].mean(1))


@pytest.mark.parametrize(
    "change",
    [torch.Tensor.double, torch.Tensor.bfloat16, lambda table: table[:5], torch.Tensor.t],
    ids=["float64", "bfloat16", "shape", "strides"],
)
@torch.no_grad()
def test_a_change_of_a_parameter_that_dynamo_overlooks_is_never_misread(device, change):
    """PyTorch 2.11 would call the graph again, as this does."""
    table, graphs = torch.randn(8, 8, device=device), []
    compiled(lambda table: table + 1, graphs)(table)
    changed = change(table)
    if change is torch.Tensor.t:
        assert_close(graphs[0]([changed])[0], changed + 1)
    else:
        with pytest.raises(cl.StateError, match=r"was torch.float32 of shape \(8, 8\) on .*reset"):
            graphs[0]([changed])
    assert_close(graphs[0]([table])[0], table + 1)


@torch.no_grad()
def test_a_model_that_is_converted_after_compiling(device):
    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 4)).to(device)
    ours, ids = compiled(model), torch.arange(3, device=device)
    for _ in range(3):
        ours(ids)
    model.double()
    try:
        result = ours(ids)
    except cl.StateError:  # PyTorch 2.11 does not trace it again by itself
        torch.compiler.reset()
        result = ours(ids)
    assert_close(result, model(ids))
