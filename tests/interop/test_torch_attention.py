"""PyTorch's attention operators: how each lines up a causal mask, and masks of large numbers."""

import numpy as np
import pytest
import torch
from attrs import evolve
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

import cuelist as cl
from cuelist._torch import layers, masks
from cuelist._torch.table import entry_for
from cuelist.ops.attention.record import Shortcut, attention
from tests.interop.test_torch_backend import assert_close, compiled
from tests.ops import test_attention_routes as routes
from tests.support.attention import reference
from tests.support.checks import open_engine
from tests.support.offline import H100, launches_for
from tests.support.torch_backend import fresh_compiler  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

aten, attend = torch.ops.aten, functional.scaled_dot_product_attention
# The operator, its arguments before dropout_p, and whether it lines up the last query.
OPERATORS = {
    "flash": (aten._scaled_dot_product_flash_attention.default, (), True),
    "efficient": (aten._scaled_dot_product_efficient_attention.default, (None, False), False),
    "cudnn": (aten._scaled_dot_product_cudnn_attention.default, (None, False), False),
}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(("queries", "keys"), [(3, 8), (8, 3)])
def test_each_operators_entry_lines_up_its_causal_mask(name, queries, keys):
    operator, arguments, is_lower_right = OPERATORS[name]
    seen = np.tri(queries, keys, (keys - queries) * is_lower_right, dtype=bool)
    layers.precision.set("fp32")
    with cl.Engine("cpu"):
        q, k, v = (cl.randn((1, 2, n, 8)) for n in (queries, keys, keys))
        got, _ = entry_for(operator)([..., None], q, k, v, *arguments, 0.0, True)
        routes.assert_agrees(got, reference(q, k, v, mask=cl.asarray(seen)), 2e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["flash", "efficient", "causal_lower_right"])
@pytest.mark.parametrize(("queries", "keys"), [(24, 64), (64, 24)])
@torch.no_grad()
def test_causal_operators_equal_eager(name, queries, keys):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU lacks flash attention")
    q, k, v = (torch.randn(2, 2, n, 64, device="cuda").half() for n in (queries, keys, keys))
    bias = causal_lower_right(queries, keys)

    def function(q, k, v, bias):
        if name not in OPERATORS:
            return attend(q, k, v, bias)
        operator, arguments, _ = OPERATORS[name]
        return operator(q, k, v, *arguments, 0.0, True)[0]

    ours = compiled(function, fallback=name not in OPERATORS)
    with_keys = slice(-min(queries, keys), None) if name != "efficient" else slice(None)
    assert_close(*[f(q, k, v, bias)[:, :, with_keys] for f in (ours, function)], 4e-3)


@torch.no_grad()
def test_a_causal_query_sees_its_only_key_however_low_its_mask(device):
    q = torch.zeros(1, 1, 32, 8, device=device)
    v = torch.arange(1.0, 33, device=device)[:, None].expand(1, 1, 32, 8).contiguous()
    mask = torch.zeros(32, 32, device=device)
    mask[:, 0] = -1e9
    got = compiled(lambda *operands: attend(*operands, is_causal=True))(q, q, v, mask)
    assert got[0, 0, :2, 0].tolist() == pytest.approx([1, 2])


@pytest.mark.parametrize("queries", [2, 32])
@torch.no_grad()
def test_a_key_under_a_finite_mask_counts_if_its_score_or_nan_says_so(device, queries):
    ours = compiled(lambda *operands: attend(*operands, scale=1.0), fallback=False)
    q, mask = torch.ones(1, 1, queries, 8), torch.zeros(queries, 32)
    mask[:, 20:] = -65504
    for key, value in ((1, 1), (90_000 / 8, 1), (torch.nan, 1), (1, torch.nan)):
        k, v = torch.randn(2, 1, 1, 32, 8)
        k[..., 25, :], v[..., 25, :] = key, value
        expected = (q @ k.mT + mask).softmax(-1) @ v
        got = ours(*[x.to(device, copy=True) for x in (q, k, v, mask)]).cpu()
        torch.testing.assert_close(got, expected, equal_nan=True, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_only_a_float_mask_is_checked_in_each_layer(device, monkeypatch):
    checks, kept_keys = [], masks.kept_keys
    monkeypatch.setattr(masks, "kept_keys", lambda x: checks.append(1) or kept_keys(x))
    q, seen = torch.randn(2, 2, 35, 16, device=device), torch.rand(35, 35, device=device) < 0.8
    for mask, count in ((seen, 0), (torch.where(seen, 0, -1e9), 1)):
        ours = compiled(lambda q, mask: attend(q, q, q, mask), fallback=False)
        assert_close(ours(q, mask), attend(q, q, q, mask))
        assert len(checks) == count


def with_shortcut(q, k, v, mask, shortcut):
    options = {"causal": False, "length": None, "scale": None, "window": None, "precision": "fp32"}
    views = [x._view for x in (q, k, v)]
    return cl.Matrix(attention(*views, mask=mask._view, shortcut=shortcut, **options))


@pytest.mark.parametrize("lowest", [-65504, -1e9, float(np.finfo(np.float32).min)])
def test_the_usual_masks_take_the_shortcut(lowest):
    masks.shared_masks.set({})
    with cl.Engine("cpu"):
        q, mask = cl.randn((2, 40, 64)) * 5, cl.where(cl.arange(40) < 30, 0.0, lowest)
        kept, is_exact = map(cl.Matrix, masks.shortcut(q, q, q, mask, None))
        assert is_exact.item() and kept.tolist() == [0] * 30 + [-np.inf] * 10


def test_layers_still_share_the_ranges_of_a_float_mask():
    def two_layers(x, mask):
        masks.shared_masks.set({})
        for _ in range(2):
            x = with_shortcut(x, x, x, mask, masks.shortcut(x, x, x, mask, None))
        return x

    launches = launches_for(H100, two_layers, ((2, 64, 64), cl.float16), ((64, 64), cl.float16))
    assert [launch.name for launch in launches].count("attention_mask_ranges") == 1


@routes.on_each_device([routes.FAMILIES[n] for n in (0, 2, 3)])
def test_kernels_skip_keys_only_while_the_shortcut_is_exact(route, device):
    with open_engine(device, seed=7) as engine:
        if device != "cpu":
            gpu = engine._runtime.device
            gpu.target = evolve(gpu.target, forced_route=route.pattern)
        q, k, v = routes.operands(route, batch=1, heads=1)
        is_early, is_exact = cl.arange(route.keys) < 50, cl.asarray(True)
        mask, kept = (cl.where(is_early, 0.0, low) for low in (-1.0, -np.inf))
        shortcut = Shortcut(kept._view, is_exact._view)
        plan = engine.capture(lambda: with_shortcut(q, k, v, mask, shortcut))
        for value, expected in ((True, kept), (False, mask)):
            is_exact[...] = value
            engine.submit(plan)
            routes.assert_agrees(plan.outputs, reference(q, k, v, mask=expected), route.bound)
