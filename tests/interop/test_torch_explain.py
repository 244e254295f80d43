"""`cuelist.torch.explain` accounts for all that ran, and leaves no trace."""

import copy
import gc
import inspect
import random
import re
import weakref

import numpy as np
import pytest
import torch
import transformers as hf
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from cuelist._torch import backend
from cuelist._torch.explain import observer
from cuelist.torch import explain
from tests.support.torch_backend import fresh_compiler  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch and transformers

EAGER = "it ran outside any graph"


def llama():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=20, num_hidden_layers=1, **sizes))


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(n for n, line in enumerate(lines) if text in line)}"


def counting(graphs):
    """A backend that lists the graphs which Dynamo gives it."""

    def compile_graph(module, inputs):
        graphs.append(inputs)
        return module.forward

    return compile_graph


def test_the_backward_pass_is_shown_apart(device):
    def function(x, weight):
        return functional.conv1d(x, weight).sin()

    x, weight = torch.ones(1, 1, 4, device=device), torch.ones(1, 1, 2, device=device)
    assert "Backward" not in explain(function, x, weight)
    forward, backward = explain(function, x, weight.requires_grad_()).split("Backward pass:")
    assert "PyTorch: 1.\n     1 x aten.convolution.default: cuelist lacks it" in forward
    assert "PyTorch: 1.\n     1 x aten.convolution_backward.default: cuelist lacks" in backward
    assert "Graphs: 1. Plans: 1." in backward and weight.grad is None


def test_a_missing_derivative_is_reported():
    function = torch.compiler.disable(lambda x: torch.igamma(x, x))
    report = explain(lambda x: function(x + 1), torch.ones(2, requires_grad=True))
    assert re.search("ended early.*igamma", report)


@pytest.mark.parametrize("recursive", [True, False])
def test_what_runs_in_a_disabled_function_is_counted_at_its_line(device, recursive):
    def hidden(x):
        return x.view(-1).tanh()

    disabled = torch.compiler.disable(hidden, recursive=recursive)

    def function(x):
        return disabled(x + 1) * 2

    report = explain(function, torch.ones(3, device=device, requires_grad=True))
    assert "Graphs: 2. Plans: 2." in report
    assert (
        f"PyTorch: 1.\n     1 x aten.tanh.default: {EAGER}, at {line_of(hidden, 'tanh')}" in report
    )
    assert f"1 x aten.tanh_backward.default: {EAGER}, in TanhBackward0" in report
    assert re.search(f"{re.escape(line_of(function, 'disabled'))}: .*disable", report)


def test_a_graph_counts_as_often_as_it_ran_and_a_skipped_function_is_named():
    def step(x):
        return x * 2

    def function(x):
        for _ in range(3):
            x = step(x)
            if x.sum() > 100:
                break
        return x

    report = explain(function, torch.ones(3))
    assert report.startswith("Graphs: 3. Plans: 3. Launches in cuelist: 3.")
    assert f"3 x aten.sum.default: {EAGER}" in report and "Dynamo skips function" in report
    assert f"{line_of(function, 'if x.sum')}: Data-dependent branching" in report


def test_the_recompile_limit_is_reported_and_not_used_up():
    def step(x, name):
        return x * len(name)

    def function(x):
        for name in ("a", "bb", "ccc"):
            torch._dynamo.graph_break()
            x = step(x, name)
        return x

    x, graphs = torch.ones(3), []
    users = torch.compile(step, backend=counting(graphs))
    with torch._dynamo.config.patch(recompile_limit=2):
        users(x, "dddd")
        report = explain(function, x)
        assert report.startswith("Graphs: 2.") and "recompile limit exceeded" in report
        assert f"1 x aten.mul.Tensor: {EAGER}, at {line_of(step, 'len')}" in report
        assert explain(function, x) == report
        users(x, "dddd")
        assert len(graphs) == 1
        users(x, "eeeee")
        assert len(graphs) == 2


def test_a_whole_graph_that_stays_in_pytorch_is_counted():
    def function(x, labels):
        return functional.multilabel_margin_loss(x + 1, labels)

    report = explain(function, torch.ones(1, 2), torch.tensor([[0, -1]]))
    assert report.startswith("Graphs: 0.") and "stay in PyTorch: 2." in report
    assert "A whole graph stays in PyTorch: multilabel_margin_loss" in report


def test_the_layers_of_a_checkpointed_llama_are_accounted_for():
    model, ids = llama().train(), torch.tensor([[1, 2, 3]])
    model.gradient_checkpointing_enable()
    report = explain(model, ids, labels=ids)
    forward, backward = report.split("Backward pass:")
    for part in (forward, backward):
        assert re.search(f"aten.silu.default: {EAGER}, at .*activations.py", part), report
    assert "Graph breaks:" in backward
    # Observing changed nothing: a plain compilation makes as many graphs.
    torch.compile(model, backend=counting(graphs := []))(ids, labels=ids)
    assert report.startswith(f"Graphs: {len(graphs)}.")
    assert all(parameter.grad is None for parameter in model.parameters())


def states(device):
    on_gpu = torch.cuda.get_rng_state().tolist() if device != "cpu" else None
    in_numpy = np.random.get_state()
    on_host = torch.get_rng_state().tolist(), in_numpy[1].tolist(), in_numpy[2], random.getstate()
    return on_gpu, on_host


@pytest.mark.parametrize("is_eager", [False, True])
@pytest.mark.parametrize("raises", [False, True])
def test_a_training_step_is_undone(device, is_eager, raises):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.5)
    grad = model[0].weight.grad = torch.ones(2, 2, device=device)
    x, log = torch.rand(4, 2, device=device), {"losses": []}

    def forward(x):
        return model(x.mul_(2) + torch.rand_like(x)).sin().sum()

    @torch.compiler.disable
    def update(loss, log):
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        log["losses"].append(loss.item() + random.random() + np.random.rand())
        if raises:
            raise KeyError("the model's own")

    run = torch.compiler.disable(forward) if is_eager else forward

    def step(x, log):
        update(run(x), log)

    pending = model[0](x.requires_grad_(False)).square().sum()
    before, random_states = copy.deepcopy((model.state_dict(), x, grad)), states(device)
    if raises:
        with pytest.raises(KeyError, match="the model's own"):
            explain(step, x, log)
    else:
        assert "Backward pass:" in explain(step, x, log)
    torch.testing.assert_close((model.state_dict(), x, grad), before, rtol=0, atol=0)
    assert states(device) == random_states and log == {"losses": []} and not optimizer.state
    assert model[0].weight.grad is grad and model[0].bias.grad is None
    pending.backward()  # it saved `x`, and checks that nothing has written to it since


@pytest.mark.parametrize("is_static", [False, True])
@torch.no_grad()
def test_a_cache_is_left_as_it_was(is_static):
    model, ids = llama().eval(), torch.tensor([[1, 2, 3]])
    cache = hf.StaticCache(model.config, max_cache_len=8) if is_static else hf.DynamicCache()
    model(ids, past_key_values=cache)
    keys = cache.layers[0].keys.clone()
    explain(model, ids[:, :1], past_key_values=cache)
    assert cache.get_seq_length() == 3 and torch.equal(cache.layers[0].keys, keys)


def test_shapes_overlapping_views_and_generators_are_restored():
    @torch.compiler.disable
    def change(x, generator):
        x[0].add_(1)
        x.t_().normal_(generator=generator)

    x, generator = torch.zeros(2, 3), torch.Generator()
    state = generator.get_state()
    explain(lambda x, source: change(x, generator=source), x, generator)
    assert torch.equal(x, torch.zeros(2, 3)) and torch.equal(generator.get_state(), state)


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_an_earlier_computation_keeps_its_gradient(is_reentrant):
    weight = torch.ones(2, requires_grad=True)
    given, held = weight.exp(), weight.sin()

    def function(x):
        return checkpoint(torch.mul, x.mul_(3), held, use_reentrant=is_reentrant) * weight

    report = explain(function, given)
    assert "Backward pass:" in report and "ended early" not in report and weight.grad is None
    (given + held).sum().backward()
    torch.testing.assert_close(weight.grad, weight.exp() + weight.cos())


def test_later_compilations_keep_fixed_sizes_and_no_plan_is_leaked(monkeypatch):
    def function(x):
        return x + 1

    made, graphs = weakref.WeakSet(), []

    def compile_graph(*args, **kwargs):
        compiled = backend.compile_graph(*args, **kwargs, on_graph=made.add)
        assert made
        return compiled

    monkeypatch.setattr(observer, "compile_graph", compile_graph)
    explain(function, torch.ones(3))
    torch.compile(function, backend=counting(graphs))(torch.ones(4))
    assert [type(x) for x in graphs[0]] == [torch.Tensor]
    explain(function, torch.ones(4))
    gc.collect()
    assert not made


@pytest.mark.parametrize("form", ["module", "function", "in place", "forward"])
def test_a_compiled_model_keeps_its_options(monkeypatch, form):
    model, seen = torch.nn.Conv1d(1, 1, 1), []
    settings = {
        "backend": backend.compile_graph,
        "options": {"precision": "fast", "fallback": False},
        "dynamic": True,
    }
    if form == "in place":
        model.compile(**settings)
    elif form == "forward":
        model.forward = torch.compile(model.forward, **settings)
    else:
        model = torch.compile(model if form == "module" else model.forward, **settings)

    def compile_graph(module, inputs, **kwargs):
        is_dynamic = any(isinstance(x, torch.SymInt) for x in inputs)
        seen.append((kwargs["options"]["precision"], is_dynamic))
        return backend.compile_graph(module, inputs, **kwargs)

    monkeypatch.setattr(observer, "compile_graph", compile_graph)
    with torch.no_grad():
        assert "aten.convolution.default: cuelist lacks it" in explain(model, torch.ones(1, 1, 3))
    assert seen == [("fast", True)]
