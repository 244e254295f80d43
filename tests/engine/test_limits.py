"""Input beyond each limit of docs/limits.md is refused at the call, before it takes any memory."""

from pathlib import Path

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine import limits
from cuelist.engine.engine import MAX_REPEAT
from cuelist.engine.runtime import recording
from tests.support.checks import assert_works, raises

LONGEST = limits.MAX_PRODUCT_SIZE
NOTHING = cl.Kernel('extern "C" __global__ void nothing() {}', "nothing", reference=tuple)


def vast(*shape):
    return cl.broadcast_to(cl.empty(()), shape)


def loop(max_steps):
    return cl.while_loop(lambda x: x < 1, lambda x: (x + 1,), (cl.zeros(()),), max_steps=max_steps)


BEYOND = {
    "rank of a new matrix": (lambda: cl.zeros((1,) * 33), "32 axes"),
    "rank of an array": (lambda: cl.asarray(np.ones((1,) * 33)), "32 axes"),
    "rank by reshape": (lambda: vast(1).reshape((1,) * 33), "32 axes"),
    "rank by index": (lambda: vast(*[1] * 32)[None], "32 axes"),
    "rank by stack": (lambda: cl.stack([vast(*[1] * 32)]), "32 axes"),
    "rank by take": (lambda: cl.take(vast(*[1] * 32), cl.empty((1, 1), cl.int32), 0), "32 axes"),
    "elements of a view": (lambda: vast(limits.MAX_ELEMENTS + 1), "2**48"),
    "sizes of an empty matrix": (lambda: cl.zeros((0, 2**30, 2**30)), "2**48"),
    "M": (lambda: vast(LONGEST + 1, 1) @ vast(1, 1), LONGEST),
    "N": (lambda: vast(1, 1) @ vast(1, LONGEST + 1), LONGEST),
    "K": (lambda: vast(1, LONGEST + 1) @ vast(LONGEST + 1, 1), LONGEST),
    "batch": (lambda: vast(LONGEST + 1, 1, 1) @ vast(LONGEST + 1, 1, 1), LONGEST),
    "head size": (lambda: cl.attention(*[vast(1, 1, 513)] * 3), "512"),
    "tokens": (lambda: cl.attention(vast(1, 1, 1), *[vast(1, LONGEST // 2 + 1, 1)] * 2), "tokens"),
    "max_steps": (lambda: loop(2**63), "max_steps"),
    "seed": (lambda: cl.Engine("cpu", seed=2**64), "2**64"),
    "grid x": (lambda: NOTHING(2**31, 1), "grid"),
    "grid y": (lambda: NOTHING((1, 65536), 1), "65535"),
    "block z": (lambda: NOTHING(1, (1, 1, 65)), "block"),
    "threads": (lambda: NOTHING(1, (33, 32)), "1024"),
    "shared memory": (lambda: NOTHING(1, 1, shared_bytes=1 << 20), "shared_bytes"),
}

TOO_LARGE = {
    "zeros": lambda: cl.zeros(2**46),
    "beyond 64 bits": lambda: cl.zeros((2**40, 2**40)),
    "arange": lambda: cl.arange(2**46),
    "eye": lambda: cl.eye(2**23),
    "rand": lambda: cl.rand(2**46),
    "a broadcast array": lambda: cl.asarray(np.broadcast_to(np.float32(1), 2**46)),
    "an outer sum": lambda: vast(2**23, 1) + vast(2**23),
    "an outer product": lambda: vast(2**23, 1) @ vast(1, 2**23),
    "concat": lambda: cl.concat([vast(2**46)] * 2),
    "a read on the host": lambda: vast(2**46).numpy(),
}


def assert_untouched(engine):
    engine.wait(engine.submit())
    assert engine.memory().reserved < 1 << 20
    assert_works(engine)


@pytest.mark.parametrize("limit", BEYOND)
def test_input_beyond_a_limit_is_refused_at_once(engine, limit):
    attempt, mention = BEYOND[limit]
    with raises(cl.ArgumentError, mention):
        attempt()
    assert_untouched(engine)


@pytest.mark.parametrize("case", TOO_LARGE)
def test_a_matrix_larger_than_the_device_is_refused_at_once(engine, case):
    with raises(cl.OutOfMemoryError, "GiB"):
        TOO_LARGE[case]()
    assert_untouched(engine)


def test_input_at_a_limit_is_taken(engine):
    assert vast(limits.MAX_ELEMENTS).size == 2**48
    assert int(loop(2**63 - 1)[1]) == 1
    assert (vast(1, LONGEST) @ vast(LONGEST, 1)).shape == (1, 1)


def test_imports_have_the_limits_of_matrices():
    with cl.Engine("cpu"):
        for shape, mention in (((1,) * 33, "32 axes"), ((2**48 + 1,), "2**48")):
            with raises(cl.ArgumentError, mention):
                cl.from_dlpack(np.broadcast_to(np.uint8(0), shape))


def test_repeat_has_a_limit(engine):
    plan = engine.capture(lambda: cl.ones(1))
    with raises(cl.ArgumentError, MAX_REPEAT):
        engine.submit(plan, repeat=MAX_REPEAT + 1)


def test_the_body_of_a_loop_has_the_limit_of_a_plan(engine, monkeypatch):
    monkeypatch.setattr(recording, "MAX_PLAN_OPERATIONS", 10)
    with raises(cl.ArgumentError, 10):
        cl.while_loop(lambda x: x < 1, lambda x: (sum([x] * 11),), (cl.ones(()),), max_steps=1)
    assert_works(engine)


def test_the_page_states_the_limits_of_the_code():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    stated = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    for name, value in (stated | {"MAX_REPEAT": MAX_REPEAT}).items():
        assert f"| {value:,} " in page, name
