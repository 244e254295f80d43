"""Optimisers, clipping and loss scaling in the PyTorch backend, against eager PyTorch."""

import pytest
import torch
from torch import optim

from cuelist._torch.decompositions import decompositions
from cuelist._torch.optimizers import FOREACH
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime import program_cache
from tests.support.offline import H100
from tests.support.torch_backend import fresh_compiler  # noqa: F401
from tests.support.torch_graphs import compiled, segment_counts

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch


def trained(make, shapes, device, *, is_scheduled=False, graphs=None, dtype=torch.float32):
    """Returns the parameters after three steps, which are compiled if `graphs` is given."""
    torch.manual_seed(0)
    parameters = [torch.randn(x, dtype=dtype, device=device, requires_grad=True) for x in shapes]
    optimiser = make(parameters)
    scheduler = optim.lr_scheduler.ExponentialLR(optimiser, 0.5 if is_scheduled else 1)

    def eager_step():
        optimiser.step()

    step = eager_step if graphs is None else compiled(eager_step, graphs)
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        step()
        scheduler.step()
    return parameters


@pytest.mark.parametrize(
    ("kind", "rate", "options"),
    [
        (optim.AdamW, "scheduled", {"foreach": True}),
        (optim.Adam, "tensor", {"foreach": False, "amsgrad": True, "weight_decay": 0.1}),
        (optim.SGD, "tensor", {"foreach": True, "momentum": 0.9, "nesterov": True}),
        (optim.SGD, "scheduled", {"foreach": False}),
        (optim.RMSprop, "fixed", {"foreach": True, "momentum": 0.5, "centered": True}),
        (optim.Adagrad, "fixed", {"foreach": True, "lr_decay": 0.1, "maximize": True}),
    ],
)
def test_an_optimiser_is_one_segment_and_follows_eager(device, kind, rate, options):
    lr = torch.tensor(0.1, device=device) if rate == "tensor" else 0.1
    settings = {"shapes": [(3, 4), (5,)], "device": device, "is_scheduled": rate != "fixed"}
    got = trained(lambda x: kind(x, lr, **options), **settings, graphs=(graphs := []))
    torch.testing.assert_close(got, trained(lambda x: kind(x, 0.1, **options), **settings))
    assert set(segment_counts(graphs)) == {1}


def test_each_parameter_is_updated_in_one_pass_and_in_place(device, monkeypatch):
    programs = []

    def spy(program, *arguments, **options):
        programs.append(program)
        return make_schedule(program, *arguments, **options)

    monkeypatch.setattr(program_cache, "make_schedule", spy)
    shapes = [(300, 256), *[(48,)] * 7]
    got = trained(lambda x: optim.AdamW(x, foreach=True), shapes, device, graphs=[])
    torch.testing.assert_close(got, trained(optim.AdamW, shapes, device))
    _, large, small = make_schedule(programs[-1], H100).launches  # the first counts the steps
    assert [len(large.writes), len(small.writes)] == [3, 3 * 7]


def test_a_write_waits_for_the_readers_of_the_old_value(device):
    def step(a, b):
        view, new = a[1:], a * 2
        b.add_(view.sum() + new)
        a.copy_(new)
        return new, new + 1

    ours, theirs = ([torch.arange(4.0, device=device) + n for n in (0, 1)] for _ in range(2))
    got = compiled(step)(*ours)
    torch.testing.assert_close((got, ours), (step(*theirs), theirs))
    assert got[0].data_ptr() != ours[0].data_ptr()


@pytest.mark.parametrize(("foreach", "order"), [(True, 2.0), (False, torch.inf)])
def test_clipping_follows_eager(device, foreach, order):
    def clip(parameters):
        norm = torch.nn.utils.clip_grad_norm_(parameters, 0.9, order, foreach=foreach)
        torch.nn.utils.clip_grad_value_(parameters, 0.3, foreach=foreach)
        return norm, [parameter.grad for parameter in parameters]

    results = []
    for function in (clip, compiled(clip, graphs := [])):
        torch.manual_seed(0)
        parameters = [torch.zeros(x, device=device, requires_grad=True) for x in ((3, 4), (5,), ())]
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        results.append(function(parameters))
    torch.testing.assert_close(*results)
    assert set(segment_counts(graphs)) == {1}


def test_the_operators_of_loss_scaling_follow_eager(device):
    def unscale(gradients, scale, successes):
        found_inf = torch.zeros((), device=device)
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found_inf, 1 / scale)
        torch._amp_update_scale_(scale, successes, found_inf, 2.0, 0.25, 2)
        return gradients, scale, successes

    ours = compiled(unscale, graphs := [])
    for value, scale, count in [(1, 8, 0), (1, 8, 1), (1, 2**127, 1), (torch.nan, 8, 1)]:
        results = [
            function(
                [torch.tensor([3.0, x], device=device) for x in (value, 2)],
                torch.tensor(float(scale), device=device),
                torch.tensor(count, dtype=torch.int32, device=device),
            )
            for function in (ours, unscale)
        ]
        torch.testing.assert_close(*results, equal_nan=True)
    assert segment_counts(graphs) == [1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_foreach_operator_equals_its_decomposition(dtype):
    def argument(schema):
        return {
            "List[Tensor]": [(torch.rand(3, 3) + 0.1).to(dtype) for _ in range(2)],
            "List[number]": [0.5, 3.0],
            "number": 0.75,
            "Tensor": torch.tensor([0.5, 3.0] if schema.name == "scalars" else 0.5),
        }[str(schema.type)]

    rules = {x: rule for x, rule in decompositions().items() if x.name().startswith(FOREACH)}
    assert len(rules) > 60
    for overload, rule in rules.items():
        given = [argument(x) for x in overload._schema.arguments if not x.has_default_value()]
        torch.testing.assert_close(
            rule(*given), list(overload(*given)), equal_nan=True, msg=f"{overload}: {{}}".format
        )
