"""Whole training steps of small transformers, with no operator left in PyTorch."""

import copy

import pytest
import torch
import transformers as hf
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from tests.support.torch_backend import fresh_compiler  # noqa: F401
from tests.support.torch_graphs import compiled, segment_counts

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch and transformers

COMMON = {"vocab_size": 50, "use_cache": False, "attn_implementation": "eager"}
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, **COMMON}


def gpt2(p):
    return hf.GPT2LMHeadModel(hf.GPT2Config(resid_pdrop=p, embd_pdrop=p, attn_pdrop=p, **SIZES))


def llama(p):
    sizes = {"intermediate_size": 32, "num_key_value_heads": 1, **SIZES}
    return hf.LlamaForCausalLM(hf.LlamaConfig(attention_dropout=p, **sizes))


def bert(p):
    rates = {"hidden_dropout_prob": p, "attention_probs_dropout_prob": p}
    return hf.BertForMaskedLM(hf.BertConfig(intermediate_size=32, **rates, **SIZES))


def t5(p):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, **COMMON}
    config = hf.T5Config(dropout_rate=p, decoder_start_token_id=0, **sizes)
    return hf.T5ForConditionalGeneration(config)


def batch(device):
    ids = torch.randint(1, 50, (3, 7), device=device)
    mask = torch.arange(7, device=device) < torch.tensor([[7], [3], [6]], device=device)
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}


def gradient_of(model):
    return torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])


def test_gpt2_with_clipping_and_adamw_follows_eager(device):
    def train(model, prepare):
        optimiser, losses = torch.optim.AdamW(model.parameters(), 0.01, eps=1e-5), []

        def update():
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimiser.step()

        forward, update = prepare(model), prepare(update)
        for _ in range(4):
            optimiser.zero_grad()
            losses.append(forward(**inputs).loss)
            losses[-1].backward()
            update()
        return losses

    model, inputs, graphs = gpt2(0.0).to(device), batch(device), []
    expected = train(copy.deepcopy(model), lambda function: function)
    got = train(model, lambda function: compiled(function, graphs))
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=0)
    assert got[-1] < got[0] and set(segment_counts(graphs)) == {1}


def test_a_checkpointed_llama_under_autocast_is_as_accurate_as_eager(device):
    def gradient(function, is_autocast):
        model.zero_grad()
        with torch.autocast(device, torch.bfloat16, is_autocast):
            loss = function(**inputs).loss
        loss.backward()
        return gradient_of(model)

    model, inputs = llama(0.0).to(device), batch(device)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    exact, eager = gradient(model, False), gradient(model, True)
    # The layers set a context variable, for which Dynamo would otherwise leave them all uncompiled.
    with torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True):
        got = gradient(compiled(model, graphs := []), True)
    assert (got - exact).norm() < 2 * (eager - exact).norm()
    assert set(segment_counts(graphs)) == {1}
    assert any("aten._softmax" in graph._module.code for graph in graphs)


@pytest.mark.parametrize("make", [bert, t5])
def test_with_dropout_the_gradient_is_the_slope_of_the_loss(device, make):
    """With one seed the masks are fixed, so the loss is an ordinary function of the weights."""

    def loss_after_moving(distance):
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.add_(0 if parameter.grad is None else distance * parameter.grad)
        torch.manual_seed(1)
        return ours(**inputs).loss

    model, inputs = make(0.2).to(device), batch(device)
    if make is bert:  # Dynamo cannot trace a checkpointed T5, which sets `requires_grad`
        model.gradient_checkpointing_enable({"use_reentrant": False})
    ours = compiled(model, graphs := [])
    loss_after_moving(0).backward()
    slope = gradient_of(model).square().sum().item()
    step = 1e-3 / slope
    rise = loss_after_moving(step).item() - loss_after_moving(-2 * step).item()
    assert rise / (2 * step) == pytest.approx(slope, rel=0.01)
    assert set(segment_counts(graphs)) == {1}


@pytest.fixture
def process_group(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = distributed.FileStore(str(tmp_path / "store"), 1)
    distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


class Layers(torch.nn.ModuleList):
    """Dynamo would skip `Sequential`, since its `forward` is PyTorch's own code."""

    def forward(self, x):
        for layer in self:
            x = layer(x).tanh()
        return x


def test_data_parallel_training_compiles_each_bucket_by_itself(device, process_group):
    sizes = (8, 520), (520, 520), (520, 520), (520, 4)  # PyTorch's first bucket holds 1 MiB
    model = Layers([torch.nn.Linear(*pair) for pair in sizes]).to(device)
    x = torch.randn(5, 8, device=device)
    eager = copy.deepcopy(model)
    ours = compiled(DistributedDataParallel(model, bucket_cap_mb=1), graphs := [])
    for function in (ours, eager) * 2:
        function(x).square().sum().backward()
    torch.testing.assert_close(gradient_of(model), gradient_of(eager))
    assert len(graphs) >= 4 and set(segment_counts(graphs)) == {1}
