"""Runs samples of OpInfo, PyTorch's own database of operators, on the backend and in eager.

The checks take `tracing_mode`, which is "fake" for fixed sizes and "symbolic" for symbolic ones.
"""

import warnings
from functools import cache, partial
from math import prod
from unittest.mock import patch

import torch
from torch._functorch.aot_autograd import aot_function
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._logging._internal import trace_log
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from cuelist._torch import attention_calls
from cuelist._torch.backend import compile_graph
from cuelist._torch.decompositions import decompositions
from cuelist._torch.graph import CompiledGraph

# Where values are equal, PyTorch may give the index of any of them.
PICKS_AMONG_EQUALS = ("topk", "max", "min", "sort")


@cache
def database():
    # The import would forbid every later test to set PyTorch's flags.
    with warnings.catch_warnings(action="ignore"), torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal import common_methods_invocations as lists
        from torch.testing._internal import common_utils
        from torch.testing._internal.opinfo import core
    # This searches the whole stack for a test of `unittest`, which takes longer than our tests do.
    common_utils.extract_test_fn = core.extract_test_fn = lambda: None
    kinds = "unary", "binary", "pointwise", "reduce", "other"
    foreach = [info for kind in kinds for info in getattr(lists, f"foreach_{kind}_op_db")]
    return [*lists.op_db, *foreach]


def short_name(info):
    return info.name.removeprefix("nn.functional.")


def infos_named(name):
    return [info for info in database() if short_name(info) == name]


def has_repeatable_values(info):
    """Random operators have none, nor have those that only allocate or give sparse tensors."""
    is_random = "wrapper_set_seed" in getattr(getattr(info.op, "__code__", None), "co_names", ())
    return not (is_random or any(word in info.name for word in ("empty", "sparse", "jiterator")))


def normalises_one_element(case):
    return "layer_norm" in case.info.name and prod(case.sample.args[0]) == 1


def kinds_of_arguments(sample):
    """What tells the overloads of a `_foreach_` operator apart: lists, tensors and numbers."""
    arguments = sample.input, *sample.args, *sample.kwargs.values()
    return tuple(
        (isinstance(x, list), isinstance(tree_leaves(x)[0], torch.Tensor))
        for x in arguments
        if tree_leaves(x)
    )


def spread(items, count):
    """Picks evenly, since the first samples of an operator are much alike."""
    if len(items) <= count:
        return items
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


class Case:
    """One sample, as a function from its tensors to a flat list of results."""

    def __init__(self, info, sample):
        self.info, self.sample = info, sample
        self.leaves, self._tree = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def __str__(self):
        return f"{self.info.full_name} of {self.sample.summary()}"

    def call(self, *tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        first, arguments, options = tree_unflatten(filled, self._tree)
        return tree_leaves(self.info.op(first, *arguments, **options))

    def call_as_compiled(self, *tensors):
        """The backend replaces attention in Dynamo's graph, which these checks go without."""
        ours = attention_calls.scaled_dot_product_attention
        with patch.object(torch.nn.functional, "scaled_dot_product_attention", ours):
            return self.call(*tensors)

    def runs_in_eager(self):
        return not _raises(partial(self.call, *self.tensors))

    def noncontiguous(self):
        """The same values with gaps between them, unless eager refuses that."""
        case = Case(self.info, self.sample.noncontiguous())
        return case if case.runs_in_eager() else self


def cases(info, device, dtype, requires_grad=False):
    if dtype not in info.supported_dtypes(device):
        return []
    torch.manual_seed(0)
    samples = info.sample_inputs(device, dtype, requires_grad=requires_grad, set_seed=False)
    return [Case(info, sample) for sample in samples]


def error_cases(info, device):
    """The samples on which eager raises."""
    if info.error_inputs_func is None:
        return []
    found = [Case(info, error.sample_input) for error in info.error_inputs(device, set_seed=False)]
    return [case for case in found if not case.runs_in_eager()]


def traced(case, tracing_mode="fake", rules=None):
    # `make_fx` would take the `self` of a bound method for one more input.
    functional = torch.func.functionalize(partial(Case.call_as_compiled, case))
    tracer = make_fx(
        functional, rules or decompositions(), tracing_mode, _allow_non_fake_inputs=True
    )
    module = tracer(*case.tensors)
    module.graph.eliminate_dead_code()
    module.recompile()
    return module


def differentiable(case, compiler, tracing_mode="fake", rules=None):
    """The sample's function, with `compiler` applied to its forward and its backward graph."""
    return aot_function(
        case.call_as_compiled,
        lambda module, _: compiler(module),
        decompositions=rules or decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        dynamic=tracing_mode == "symbolic",
    )


def gradients(function, tensors):
    """The results that need a gradient, and then the gradients of a weighted sum of them."""
    results = [x for x in function(*tensors) if isinstance(x, torch.Tensor) and x.requires_grad]
    inputs = [x for x in tensors if x.requires_grad]
    if not results:
        return []
    weights = [torch.arange(x.numel()).cos().reshape(x.shape).to(x) for x in results]
    return [*results, *torch.autograd.grad(results, inputs, weights, materialize_grads=True)]


def check_values(case, *, fallback, tracing_mode="fake"):
    graph = CompiledGraph(traced(case, tracing_mode), "fp32", fallback)
    got, expected = graph(list(case.tensors)), case.call(*case.tensors)
    name, dtype = short_name(case.info), getattr(case.sample.input, "dtype", None)
    if name in PICKS_AMONG_EQUALS and dtype != torch.float32:
        got, expected = got[:1], expected[:1]
    if name == "cumsum" and dtype == torch.bfloat16 and expected[0].is_cuda:  # eager is less exact
        expected = [case.call(case.sample.input.float())[0].to(expected[0].dtype)]
    if name == "remainder" and expected[0].isnan().any():  # eager's quotient may have overflowed
        exact = case.call(*[x.double() for x in case.tensors])[0].to(expected[0].dtype)
        expected = [torch.where(expected[0].isnan(), exact, expected[0])]
    _assert_close(case, got, expected)


def check_gradients(case, *, fallback, tracing_mode="fake"):
    compiler = partial(CompiledGraph, precision="fp32", fallback=fallback)
    # pytest listens to this log, and PyTorch then spends time on printing every graph for it.
    with patch.object(trace_log, "handlers", []):
        got = gradients(differentiable(case, compiler, tracing_mode), case.tensors)
    _assert_close(case, got, gradients(case.call, case.tensors))


def check_error(case, *, tracing_mode="fake"):
    """Tracing is quick. Where it raises nothing, the verdict is that of `torch.compile` itself."""
    if _raises(lambda: CompiledGraph(traced(case, tracing_mode), "fp32", True)(list(case.tensors))):
        return
    torch.compiler.reset()
    compiled = torch.compile(case.call, backend=compile_graph, dynamic=tracing_mode == "symbolic")
    assert _raises(partial(compiled, *case.tensors)), f"Only eager refuses {case}"


def _raises(function):
    try:
        function()
    except Exception:
        return True
    return False


def _assert_close(case, got, expected):
    bounds = {"rtol": 2e-5, "atol": 5e-5}
    if any(getattr(x, "dtype", None) == torch.bfloat16 for x in (*case.tensors, *expected)):
        bounds = {"rtol": 2e-2, "atol": 0.3 if "mm" in case.info.name else 3e-2}
    torch.testing.assert_close(
        list(got), expected, **bounds, equal_nan=True, msg=lambda text: f"{text}\n{case}"
    )
