"""What eager PyTorch refuses is refused when compiled, and its special cases keep their values."""

import os
import subprocess
import sys
from math import inf
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import cuelist as cl
from cuelist._torch.checks import checked_range
from tests.interop.test_torch_backend import compiled
from tests.kernels.test_kernels_compile import compile_all
from tests.support.offline import TARGETS, sources_for

pytestmark = pytest.mark.filterwarnings("ignore")  # those of PyTorch

FROM_THE_START = {
    "index_copy": lambda x, i: x.index_copy_(0, i, x[:1] + 1),
    "index_add": lambda x, i: x.index_add_(0, i, x[:1] + 1),
    "embedding": lambda x, i: functional.embedding(i, x),
    "gather": lambda x, i: x.gather(0, i[:, None].expand(1, 2)),
    "scatter": lambda x, i: x.scatter_(0, i[:, None], 7.0),
    "cross_entropy": lambda x, i: functional.cross_entropy(x.T[:1], i),
    "one_hot": lambda x, i: functional.one_hot(i, 5),
}
FROM_EITHER_END = {
    "index": lambda x, i: x[i],
    "index_put": lambda x, i: x.index_put_((i,), x[0] + 1),
    "index_fill": lambda x, i: x.index_fill_(0, i, 7),
}


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()


def table():
    return torch.arange(10.0).reshape(5, 2)


@pytest.mark.parametrize("name", FROM_THE_START | FROM_EITHER_END)
def test_a_bad_index_is_named_and_writes_nothing(name):
    function = (FROM_THE_START | FROM_EITHER_END)[name]
    ours = compiled(function, fallback=name == "one_hot")
    lowest = 0 if name in FROM_THE_START else -5
    for index in (lowest - 1, 5):
        with pytest.raises((IndexError, RuntimeError)) as eager:
            function(table(), torch.tensor([index]))
        with pytest.raises(eager.type, match=f"Index {index} is out of range"):
            ours(x := table(), torch.tensor([index]))
        assert torch.equal(x, table())
    for index in torch.tensor([[lowest], [4]]):
        torch.testing.assert_close(ours(table(), index.clone()), function(table(), index))


def test_unpooling_refuses_a_negative_index():
    unpool = compiled(lambda x, i: functional.max_unpool1d(x + 1, i, 2))
    with pytest.raises(RuntimeError, match="-1"):
        unpool(torch.ones(1, 2), torch.tensor([[0, -1]]))


@pytest.mark.parametrize(
    "divide",
    [lambda x, y: x // y, lambda x, y: x % y, lambda x, y: x.div(y, rounding_mode="trunc")],
)
def test_integers_are_not_divided_by_zero_on_the_cpu(divide):
    x, ours = torch.tensor([7, -7]), compiled(divide, fallback=False)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        ours(x, torch.tensor([2, 0]))
    assert torch.equal(ours(x, torch.tensor([2, 2])), divide(x, 2))


def test_binary_cross_entropy_takes_only_probabilities():
    ours, good = compiled(functional.binary_cross_entropy, fallback=False), torch.tensor([0.0, 1])
    for value in (1.5, -0.5, torch.nan):
        bad = torch.tensor([0.5, value])
        for operands in ((bad, good), (good, bad)):
            with pytest.raises(RuntimeError, match=f"{value} is out of range"):
                ours(*operands)
    assert ours(good, good.flip(0)) == 100


def test_special_values_are_eagers(device):
    def function(x, base, power):
        return x.log_softmax(1), x.softmax(1), base**power

    x = torch.tensor([[inf, 0, 1], [-inf, 0, 1], [-inf] * 3, [torch.nan, 0, 1]], device=device)
    base, power = torch.arange(-2, 3, device=device)[:, None], torch.arange(-3, 3, device=device)
    got = compiled(function, fallback=False)(x, base, power)
    torch.testing.assert_close(got, function(x, base, power), equal_nan=True)


def test_the_check_compiles_to_an_assert():
    pytest.importorskip("cuda.bindings")
    for target in TARGETS:
        sources = [
            source
            for dtype in (cl.int32, cl.int64, cl.bfloat16)
            for source in sources_for(target, lambda x: checked_range(x, 0, 1), ((9,), dtype))
        ]
        sources += sources_for(
            target,
            lambda *both: [checked_range(x, -2, 1, wraps=True) for x in both],
            *[((9,), cl.int64)] * 2,
        )
        assert all("__assertfail" in x.ptx for x in compile_all(sources, target).values())


@pytest.mark.gpu
@pytest.mark.parametrize("is_replayed", [False, True])
def test_a_bad_index_in_the_last_call_fails_by_the_next_synchronisation(is_replayed):
    """In a process of its own, since a device-side assert ends all work on the GPU."""
    source = f"""if True:
        import ctypes, os, torch
        from cuelist._torch.backend import compile_graph

        look_up = torch.compile(lambda x, i: x.index_select(0, i), backend=compile_graph)
        x, i = torch.ones(5, 2, device="cuda"), torch.tensor([4], device="cuda")
        print(look_up(x, i).tolist(), flush=True)
        if {is_replayed}:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                y = look_up(x, i)
        i.fill_(-1)
        try:
            graph.replay() if {is_replayed} else look_up(x, i)
            torch.cuda.synchronize()
        except RuntimeError as error:
            print("raised:", error, flush=True)
        ctypes.CDLL(None).fflush(None)  # the kernel's message is in C's buffer
        os._exit(0)
    """
    paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    ended = subprocess.run(
        [sys.executable, "-c", source],
        env={**os.environ, "PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    output = ended.stdout + ended.stderr
    assert "[[1.0, 1.0]]" in output and "raised:" in output, output
    assert "device-side assert" in output and "Index -1 is out of range" in output, output
