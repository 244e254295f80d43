"""Every operator that the backend takes, on the samples of PyTorch's own OpInfo database.

`CUELIST_OPINFO_SAMPLES=50` takes up to 50 samples of each kind, from the whole database.
"""

import os
from contextlib import suppress
from functools import cache, partial

import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from cuelist._torch import pointwise
from cuelist._torch.decompositions import decompositions
from cuelist._torch.padding import axes, box_copies
from cuelist._torch.table import DECOMPOSITIONS, OPERATORS
from tests.support import opinfo
from tests.support.opinfo import short_name, spread

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

# The names in OpInfo, less "nn.functional.", whose samples reach the table and our own
# decompositions, forwards or backwards. Their values are computed with no fallback.
NAMES = f"""{pointwise.SAME_NAME} {pointwise.ON_ANY_TYPE} {" ".join(pointwise.TESTS)}
    mul neg bitwise_not round clamp clamp_min clamp_max add sub div pow sign where gelu
    sum mean prod cumsum amax amin max min argmax argmin any var var_mean softmax log_softmax topk
    sort full full_like fill scalar_tensor clone to flip repeat arange cat constant_pad_nd
    slice_scatter select_scatter embedding index_select gather scatter scatter_add __getitem__
    index_put mm bmm addmm native_layer_norm scaled_dot_product_attention
    remainder fmod cumprod nll_loss index_add index_copy index_fill binary_cross_entropy
    expand permute split unbind diagonal unfold masked_fill""".split()
# Entries whose names contain one of these are excused. Their results have no values, or no sample
# calls them, and the tests of whole models reach them.
WITHOUT_SAMPLES = [
    "_amp_",
    "_foreach_add.Tensor",
    "_foreach_addcdiv.Tensor",
    "_foreach_addcmul.Tensor",
    "_foreach_pow.ScalarAndTensor",
    "_foreach_powsum",
    "_foreach_sub.Scalar",
    "_scaled_dot_product",
    "_unsafe_index",
    "bernoulli",
    "copy",
    "dropout",
    "empty",
    "lift_fresh",
    "prims",
    "rms_norm",
    "true_divide",
]
# A decomposition of PyTorch's is found by its operator's name. These reach one under another name.
ALSO_DECOMPOSED = [
    "batch_norm",
    "cross_entropy",
    "einsum",
    "grid_sample",
    "group_norm",
    "instance_norm",
    "interpolate",
    "linear",
    "logsigmoid",
    "matmul",
    "max_pool2d",
    "normalize",
    "pad",
    "prelu",
    "rms_norm",
]

WIDE = int(os.environ.get("CUELIST_OPINFO_SAMPLES", "0"))
# The samples of float32 for each entry. On a GPU, each compiles kernels of its own.
SAMPLES = {"cpu": WIDE or 28, "cuda": WIDE or 3}
OTHER_TYPES = torch.int64, torch.bool, torch.bfloat16
PARTS = 8
# Dynamo ends its graph at such an operator, so the backend never sees it.
DEPENDS_ON_DATA = (
    DataDependentOutputException,
    DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
)


def is_in_scope(case):
    """The others stay in PyTorch by design, or call operators that are not in the table."""
    name, leaves = short_name(case.info), case.leaves
    types = [x.dtype if isinstance(x, torch.Tensor) else x for x in leaves]
    has_mask = name in ("__getitem__", "index_put") and torch.bool in types[1:]
    is_elsewhere = name == "to" and any(isinstance(x, str | torch.device) for x in leaves)
    has_option = any(case.sample.kwargs.get(key) for key in ("dropout_p", "max_norm", "reduce"))
    is_complex = any(isinstance(x, torch.dtype) and x.is_complex for x in types)
    is_rounded = "decimals" in case.info.full_name
    return not (has_mask or is_elsewhere or has_option or is_complex or is_rounded)


def cases(info, device, dtype, count, requires_grad=False):
    """A GPU gets the first ones, since later ones may have CPU operands, which fall back."""
    found = list(filter(is_in_scope, opinfo.cases(info, device, dtype, requires_grad)))
    return spread(found, count) if device == "cpu" else found[:count]


def gradient_cases(info, device, count):
    found = cases(info, device, torch.float32, 10**6, True) if info.supports_autograd else []
    # Over one element, a weight's gradient in layer norm is zero, and eager's is rounding error.
    return spread([case for case in found if not opinfo.normalises_one_element(case)], count)


@cache
def decomposed_names():
    return {overload.overloadpacket.__name__ for overload in decompositions()}


def has_own_backward(info):
    """The gradients of the others are made of operators that have samples of their own."""
    name = short_name(info)
    return WIDE or f"{name}_backward" in decomposed_names() or name in ALSO_DECOMPOSED


@cache
def decomposed_infos():
    names = {name.removesuffix("_backward") for name in decomposed_names()} | set(ALSO_DECOMPOSED)
    return [
        info
        for info in opinfo.database()
        if (WIDE or short_name(info).removeprefix("special.") in names or info.aten_name in names)
        and short_name(info) not in NAMES
        and opinfo.has_repeatable_values(info)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_equals_eager_with_no_fallback(device, name):
    count, found = SAMPLES[device], []
    for info in opinfo.infos_named(name):
        floats = cases(info, device, torch.float32, count)
        found += floats + [case.noncontiguous() for case in spread(floats, max(count // 16, 1))]
        for dtype in OTHER_TYPES:
            found += cases(info, device, dtype, WIDE or max(count // 4, 1))
    assert found
    for case in found:
        opinfo.check_values(case, fallback=False)


@pytest.mark.parametrize("part", range(PARTS))
def test_padded_operators_equal_eager(device, part, monkeypatch):
    """Every size is symbolic and padded, and the padding starts as NaN or as -1."""
    monkeypatch.setattr(axes, "class_capacity", lambda size, bits: size + 2)
    monkeypatch.setattr(box_copies, "PADDING_WORD", -1)
    infos = [info for name in NAMES for info in opinfo.infos_named(name)]
    infos = (infos + (decomposed_infos() if WIDE else []))[part::PARTS]
    for info in infos if device == "cpu" or WIDE else infos[::2]:
        is_element_wise = short_name(info) in pointwise.SAME_NAME.split()
        for case in cases(info, device, torch.float32, 1 if is_element_wise else WIDE or 2):
            with suppress(*DEPENDS_ON_DATA):
                opinfo.check_values(case, fallback=True, tracing_mode="symbolic")


@pytest.mark.parametrize("part", range(PARTS))
def test_decomposed_operators_equal_eager(device, part):
    infos = decomposed_infos()[part::PARTS]
    for info in infos if device == "cpu" or WIDE else infos[::8]:
        for case in cases(info, device, torch.float32, WIDE or 1):
            with suppress(*DEPENDS_ON_DATA):
                opinfo.check_values(case, fallback=True)


def foreach_cases(device):
    """One sample of each `_foreach_` operator for each kind of second operand."""
    for info in opinfo.database():
        if info.name.startswith("_foreach_") and torch.float32 in info.supported_dtypes(device):
            samples = info.sample_inputs(device, torch.float32, num_input_tensors=[2])
            by_kind = {opinfo.kinds_of_arguments(sample): sample for sample in samples}
            found = [opinfo.Case(info, sample) for sample in by_kind.values()]
            yield from filter(opinfo.Case.runs_in_eager, found)


def test_foreach_operators_equal_eager(device):
    found = list(foreach_cases(device))
    assert len(found) > 50
    for case in found if device == "cpu" or WIDE else found[::8]:
        opinfo.check_values(case, fallback=True)


@pytest.mark.parametrize("part", range(PARTS))
def test_gradients_equal_eagers(device, part):
    in_table = [info for name in NAMES for info in opinfo.infos_named(name)]
    infos = (in_table + list(filter(has_own_backward, decomposed_infos())))[part::PARTS]
    for info in infos if device == "cpu" or WIDE else infos[::8]:
        for case in gradient_cases(info, device, WIDE or 1):
            with suppress(*DEPENDS_ON_DATA):
                opinfo.check_gradients(case.noncontiguous(), fallback=True)


def test_what_eager_refuses_is_refused():
    """On the CPU alone, since on a GPU a bad value is a device-side assert, which ends all work."""
    in_table = [info for name in NAMES for info in opinfo.infos_named(name)]
    for info in in_table + decomposed_infos():
        # PyTorch turns `out=` into a copy before any backend sees it, and drops some of its checks.
        found = [x for x in opinfo.error_cases(info, "cpu") if "out" not in x.sample.kwargs]
        for case in spread(found, WIDE or (12 if info in in_table else 2)):
            opinfo.check_error(case)


def test_the_samples_reach_the_whole_table():
    reached = set()

    def noting(overload, rule, *args, **kwargs):
        reached.add(overload)
        return rule(*args, **kwargs)

    def note_nodes(module):
        for node in module.graph.nodes:
            reached.update({node.target, getattr(node.target, "overloadpacket", None)})
        return module

    def missing():
        names = [str(operator) for operator in (OPERATORS | DECOMPOSITIONS).keys() - reached]
        return [name for name in names if not any(part in name for part in WITHOUT_SAMPLES)]

    rules = decompositions() | {x: partial(noting, x, rule) for x, rule in DECOMPOSITIONS.items()}
    infos = [info for name in NAMES for info in opinfo.infos_named(name)]
    # Tracing takes time, so more samples are traced only while an entry has not been reached.
    for count in (1, SAMPLES["cpu"]):
        for info in infos:
            if count == 1 or any(short_name(info).strip("_") in name for name in missing()):
                floats = cases(info, "cpu", torch.float32, count)
                for case in floats or cases(info, "cpu", torch.int64, count):
                    note_nodes(opinfo.traced(case, rules=rules))
    for case in foreach_cases("cpu"):
        opinfo.traced(case, rules=rules)
    for info in [*infos, *opinfo.infos_named("max_pool2d")]:  # only its gradient is ours
        is_named = any(short_name(info) in name for name in missing())
        for case in gradient_cases(info, "cpu", 12 if is_named else 1) if missing() else []:
            with suppress(*DEPENDS_ON_DATA):
                function = opinfo.differentiable(case, note_nodes, rules=rules)
                opinfo.gradients(function, case.tensors)
    assert not " ".join(missing())
