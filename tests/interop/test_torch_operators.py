"""Every operator in the backend's table, on the samples of PyTorch's own OpInfo database."""

import warnings
from functools import cache
from itertools import islice

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_unflatten

from cuelist._torch import pointwise
from cuelist._torch.decompositions import decompositions
from cuelist._torch.graph import CompiledGraph
from cuelist._torch.table import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

NAMES = f"""{pointwise.SAME_NAME} {pointwise.ON_ANY_TYPE} {" ".join(pointwise.TESTS)}
    mul neg bitwise_not round clamp clamp_min clamp_max add sub div pow sign where gelu
    sum mean prod cumsum amax amin max min argmax argmin any var var_mean softmax log_softmax topk
    sort full full_like fill scalar_tensor clone to flip repeat arange cat constant_pad_nd
    slice_scatter select_scatter embedding index_select gather scatter scatter_add __getitem__
    index_put mm bmm addmm native_layer_norm scaled_dot_product_attention
    remainder index_add index_copy index_fill binary_cross_entropy
    expand permute split unbind diagonal unfold""".split()
# Their results have no values, or no sample calls them; the tests of whole models reach the rest.
WITHOUT_SAMPLES = ["empty", "_unsafe_index", "copy", "prims", "lift_fresh", "_scaled_dot_product"]
WITHOUT_SAMPLES += ["gelu_backward", "rms_norm"]  # test_torch_plans.py has these
TYPES = torch.float32, torch.int64, torch.bool, torch.bfloat16
SAMPLES = {"cpu": 40, "cuda": 4}  # on a GPU, each compiles kernels of its own


@cache
def database():
    # The import would forbid every later test to set PyTorch's flags.
    with warnings.catch_warnings(action="ignore"), torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal import common_utils
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.testing._internal.opinfo import core
    # This searches the whole stack for a test of `unittest`, which takes longer than our tests do.
    common_utils.extract_test_fn = core.extract_test_fn = lambda: None
    return op_db


def samples(name, device, dtype):
    for info in database():
        is_named = info.name in (name, f"nn.functional.{name}") and "decimals" not in info.full_name
        if is_named and dtype in info.supported_dtypes(device):
            count = SAMPLES[device] if dtype == torch.float32 else SAMPLES[device] // 4
            found = (s for s in info.sample_inputs(device, dtype) if is_in_scope(name, s))
            yield from ((info, sample) for sample in islice(found, count))


def is_in_scope(name, sample):
    """The others stay in PyTorch by design, or call operators that are not in the table."""
    leaves, _ = tree_flatten((sample.input, sample.args, sample.kwargs))
    types = [x.dtype if isinstance(x, torch.Tensor) else x for x in leaves]
    has_mask = name in ("__getitem__", "index_put") and torch.bool in types[1:-1] + types[1:][-1:]
    is_elsewhere = name == "to" and any(isinstance(x, str | torch.device) for x in leaves)
    has_option = any(sample.kwargs.get(key) for key in ("dropout_p", "max_norm", "reduce"))
    is_complex = any(isinstance(x, torch.dtype) and x.is_complex for x in types)
    return not (has_mask or is_elsewhere or has_option or is_complex)


def traced(info, sample):
    leaves, tree = tree_flatten((sample.input, sample.args, sample.kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    def call(*given):
        given = iter(given)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, arguments, options = tree_unflatten(filled, tree)
        return tree_flatten(info.op(first, *arguments, **options))[0]

    functional = torch.func.functionalize(call)
    module = make_fx(functional, decompositions(), "fake", _allow_non_fake_inputs=True)(*tensors)
    module.graph.eliminate_dead_code()
    return module, tensors, call(*tensors)


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_equals_eager_with_no_fallback(device, name):
    torch.manual_seed(0)
    count = 0
    for dtype in TYPES:
        for info, sample in samples(name, device, dtype):
            module, tensors, expected = traced(info, sample)
            got = CompiledGraph(module, "fp32", fallback=False)(tensors)
            if name in ("topk", "max", "min", "sort") and dtype != torch.float32:
                got, expected = got[:1], expected[:1]  # PyTorch picks any of equal values
            if (name, dtype, device) == ("cumsum", torch.bfloat16, "cuda"):  # eager is less exact
                expected = [info.op(sample.input.float(), *sample.args).to(dtype)]
            loose = {"rtol": 2e-2, "atol": 0.3 if "mm" in name else 3e-2}
            bounds = loose if dtype == torch.bfloat16 else {"rtol": 2e-5, "atol": 5e-5}
            torch.testing.assert_close(
                got,
                expected,
                **bounds,
                equal_nan=True,
                msg=lambda text: f"{text}\n{sample}",  # noqa: B023
            )
            count += 1
    assert count


def test_the_samples_reach_the_whole_table():
    reached = set()
    for name in NAMES:
        for dtype in (torch.float32, torch.int64):
            for info, sample in islice(
                samples(name, "cpu", dtype), 99 if name in ("max", "min", "scatter") else 3
            ):
                for node in traced(info, sample)[0].graph.nodes:
                    reached |= {node.target, getattr(node.target, "overloadpacket", None)}
    missing = [str(operator) for operator in OPERATORS.keys() - reached]
    assert [name for name in missing if not any(part in name for part in WITHOUT_SAMPLES)] == []
