"""Operands that PyTorch's kernels refuse, though its tracing lets them pass."""

import re

import pytest
import torch
from torch.nn import functional

from tests.support.torch_backend import compiled

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

# `x` is a matrix of floats, of shape (3, 2), and `i` is a vector of two indices.
REFUSED = {
    "index_add of one row": lambda x, i: x.index_add(0, i, x[0]),
    "index_add of one column": lambda x, i: x.index_add(0, i, x[:2, :1]),
    "index_add of another type": lambda x, i: x.index_add(0, i, x[:2].double()),
    "index_copy of another type": lambda x, i: x.index_copy(0, i, x[:2].double()),
    "index_copy at int32": lambda x, i: x.index_copy(0, i.int(), x[:2]),
    "index_fill at int32": lambda x, i: x.index_fill(0, i.int(), 1.0),
    "index_fill overflows": lambda x, i: x.char().index_fill(0, i, 300),
    "index_put of another type": lambda x, i: x.index_put((i,), x[:2].double()),
    "index_select at a matrix": lambda x, i: x.index_select(0, i[None]),
    "index_select at int16": lambda x, i: x.index_select(0, i.short()),
    "select_scatter broadcasts": lambda x, i: x.select_scatter(x[0, :1], 0, 1),
    "slice_scatter broadcasts": lambda x, i: x.slice_scatter(x[:1], 0, 0, 2),
    "a product of two types": lambda x, i: x @ x.T.double(),
    "a product of bools": lambda x, i: x.bool() @ x.T.bool(),
    "layer_norm of two types": lambda x, i: functional.layer_norm(x, (2,), x[0].double()),
    "a loss of two types": lambda x, i: functional.binary_cross_entropy(x / 9, x.double() / 9),
    "softmax of integers": lambda x, i: i.softmax(0),
    "the variance of integers": lambda x, i: i.var(),
    "argmax of bools": lambda x, i: x.bool().argmax(),
    "clamp overflows": lambda x, i: x.char().clamp(max=300),
    "masked_fill overflows": lambda x, i: x.half().masked_fill(x > 1, -1e9),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_error_is_eagers(name):
    operands = torch.arange(6.0).reshape(3, 2), torch.tensor([0, 1])
    with pytest.raises((IndexError, RuntimeError)) as eager:
        REFUSED[name](*operands)
    with pytest.raises(eager.type, match=re.escape(str(eager.value)[:40])):
        compiled(REFUSED[name])(*operands)


def test_the_checks_add_no_guard_on_sizes():
    def function(x, i):
        return x.index_add(0, i, x[1:]).slice_scatter(x[1:], 0, 1).select_scatter(x[0], 0, 1)

    ours = compiled(function, graphs := [], fallback=False)
    for rows in (4, 5, 6):
        x, i = torch.rand(rows, 2), torch.arange(rows - 1)
        torch._dynamo.maybe_mark_dynamic(x, 0)
        torch._dynamo.maybe_mark_dynamic(i, 0)
        torch.testing.assert_close(ours(x, i), function(x, i))
    assert len(graphs) == 1
