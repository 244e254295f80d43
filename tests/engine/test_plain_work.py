"""Work outside any capture: which planner takes it, how often, and that its bits never vary."""

import gc
import logging
import re
import sys

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.runtime import cuts, tiers
from tests.support.checks import assert_close, assert_same, run_script, whole_numbers

ON_A_GPU = pytest.mark.parametrize(
    "device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@pytest.fixture
def planned(caplog):
    """Counts the logged messages that have these words."""
    caplog.set_level(logging.DEBUG, "cuelist")
    return lambda words: sum(words in message for message in caplog.messages)


@pytest.mark.parametrize("length", [1, 7, 100, 129, 333, 1500])
@pytest.mark.slow
def test_a_loop_of_any_length_is_planned_once_while_its_scalars_and_offsets_change(
    engine, planned, length
):
    functions = np.random.default_rng(length).choice(["add", "subtract", "maximum"], length)
    rows = np.arange(400 * 4, dtype=np.float64).reshape(400, 4)

    def turns(xp, x, table, count):
        for turn in range(count):
            for number, name in enumerate(functions):
                x = getattr(xp, name)(x, turn) if number else x + table[1 + turn % 399]
        return x

    count, table = 6000 // length + 6, cl.asarray(rows)
    x = turns(cl, table[0], table, count)
    at_first = planned("planned")
    x = turns(cl, x, table, 3 * count)
    assert planned("planned") - at_first <= 6  # where the two runs meet
    assert planned("fully") == 0
    assert_same(x, turns(np, turns(np, rows[0], rows, count), rows, 3 * count))


@ON_A_GPU
def test_sizes_that_vary_share_their_kernels_and_need_no_search(engine, planned, rng):
    values, weights = whole_numbers(rng, (60, 16)), whole_numbers(rng, (16, 12))
    x, w = cl.asarray(values), cl.asarray(weights)

    def scores(xp, x, w):
        hidden = xp.maximum(x @ w, 0)
        return xp.sum(hidden - xp.max(hidden, axis=1, keepdims=True), axis=0)

    for rows in range(1, 61):
        assert_same(scores(cl, x[:rows], w), scores(np, values[:rows], weights))
    calls = engine._runtime.tiers._calls.values()
    assert len({call.schedule.launches[0].work.source for call in calls}) <= 5
    assert planned("fully") == 0


@ON_A_GPU
def test_irregular_code_runs_on_few_kernels(engine, rng, monkeypatch):
    monkeypatch.setattr(tiers, "MAX_NEW_KERNELS", 20)
    values = whole_numbers(rng, 9, cl.int32)
    choices = rng.choice(["add", "subtract", "maximum", "minimum"], (28, 4))

    def results(xp, x):
        for names in choices:
            y = x
            for name in names:
                y = getattr(xp, name)(y, x * 2)
            yield y

    chains, device = [], engine._runtime.device
    load = device.load_chain
    device.load_chain = lambda chain: chains.append(chain) or load(chain)
    for got, expected in zip(
        list(results(cl, cl.asarray(values))), results(np, values), strict=True
    ):
        assert_same(got, expected)
    assert len({call.schedule for call in chains[0].calls}) == 5


@pytest.mark.parametrize("steps_before", [0, 120, 250, 1019, 1021, 1022, 1023])
def test_a_vast_broadcast_is_fused_the_first_time_wherever_the_list_is_cut(
    engine, monkeypatch, steps_before
):
    for module in (tiers, cuts):
        monkeypatch.setattr(module, "LARGEST_QUICK_TEMPORARY", 1 << 20)
    monkeypatch.setattr(tiers, "LARGEST_HOST_TEMPORARY", 1 << 20)
    values = np.arange(1000, dtype=np.int64)
    x, count = cl.asarray(values), cl.asarray(0)
    for _ in range(steps_before):
        count += 1

    def nearest_pairs():
        apart = abs(x[:, None] - x) * 2
        return (apart == 2).sum() + apart.max()

    total = nearest_pairs()
    for _ in range(1100):
        count += 1
    assert (int(total), int(count)) == (2 * 999 + 2 * 999, steps_before + 1100)
    assert engine.memory().reserved < 1 << 20


@ON_A_GPU
def test_work_that_is_long_on_the_device_earns_the_full_planner(engine, planned, monkeypatch):
    monkeypatch.setattr(tiers, "HOST_TIME", 0.0)
    monkeypatch.setattr(tiers, "STEP_PRICE", 0.0)
    x = cl.asarray(np.ones((40, 100), np.float32))

    def run():
        assert cl.sum(x * 2, axis=0).tolist() == [80] * 100

    run()
    (batch,) = engine._runtime.tiers._batches.values()
    monkeypatch.setattr(tiers, "BATCH_PRICE", 4.5 * batch.gain)
    plans = []
    for _ in range(8):
        run()
        plans.append(planned("fully planned"))
    assert plans == [0, 0, 0, 1, 1, 1, 1, 1]


def test_short_work_never_changes_planner_or_bits(engine, planned, rng):
    x = cl.asarray(rng.standard_normal((30, 300), np.float32))
    assert len({float(cl.sum(cl.exp(x) @ x.T)) for _ in range(500)}) == 1
    assert planned("planned") == 1


def test_temporaries_that_do_not_fit_are_fused_away_instead(engine, planned, monkeypatch):
    x, allocate = cl.asarray(np.ones(2**18, np.float32)), engine._runtime.device.allocate
    monkeypatch.setattr(
        engine._runtime.device, "allocate", lambda n: None if n >> 19 else allocate(n)
    )

    def total():
        doubled = x * 2
        return cl.sum(doubled * doubled)

    assert float(total()) == 2**20
    assert planned("do not fit in memory") == 1


def test_the_arena_of_a_long_batch_holds_only_what_is_alive(engine):
    x = cl.asarray(np.ones(2**16, np.float32))
    for turn in range(120):
        x = x[1:] * 1
        x = x * x if turn < 119 else x
    assert_close(x, np.ones(2**16 - 120), 0)
    assert engine.memory().reserved < 6 * 2**18


def test_the_log_names_the_work_the_line_the_cause_and_the_time(engine, caplog):
    caplog.set_level(logging.DEBUG, "cuelist")
    x = cl.asarray([1.0, 2.0])
    line = sys._getframe().f_lineno
    (x * 2 + 1).numpy()
    engine.capture(lambda: x * 3)
    cl.jit(cl.negative)(x)
    lines = [message for message in caplog.messages if "compiled" not in message]
    for number, (message, what, why) in enumerate(
        zip(
            lines,
            [
                "quickly planned 2 operations as 1 call",
                *["fully planned 1 operation as 1 launch"] * 2,
            ],
            ["this plain work is new", "it is captured", "negative has a new signature"],
            strict=True,
        ),
        line + 1,
    ):
        assert re.match(
            rf"{re.escape(__file__)}:{number}: {what} in [\d.]+ ms, because {why}", message
        )
    assert {record.levelno for record in caplog.records} == {logging.DEBUG}


def test_the_cpu_searches_no_gpu_schedule():
    source = """
        import sys
        import cuelist as cl
        x = cl.ones((300, 200))
        assert float(cl.sum(cl.exp(x - x) @ x.T)) == 300 * 300 * 200
        assert float(cl.jit(lambda x: cl.sum(x / cl.sum(x, 1, keepdims=True)))(x).round()) == 300
        print([name for name in sys.modules if name.endswith(("schedules.search", "gemm.router"))])
    """
    assert run_script(source, "cpu") == ["[]"]


@pytest.mark.slow
def test_host_memory_stays_flat_over_ever_new_shapes(engine):
    """All the lengths are long: a short sum has one launch less, and takes less room in a cache."""
    x, total, blocks = cl.asarray(np.ones(25_000, np.int32)), 0, []
    for length in range(1, 15_001):
        total = total + cl.sum(x[: 10_000 + length] * 2) - 20_000
        if length % 50 == 0:
            assert int(total) == length * (length + 1)
        if length in (10_000, 15_000):
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 5000 / 2  # less than one object for every second shape


BITS_OF_A_SCRIPT = """
    import hashlib, logging, sys
    import numpy as np
    import cuelist as cl
    from cuelist.engine.runtime import tiers

    log = []
    logging.getLogger("cuelist").setLevel(logging.DEBUG)
    logging.getLogger("cuelist").addFilter(lambda record: log.append(record.getMessage()))
    tiers.HOST_TIME, tiers.BATCH_PRICE, tiers.STEP_PRICE = 0.0, 2.0, 0.0
    engine = cl.Engine(seed=1)
    if engine.device == "cpu":
        from tests.support.emulator.device import emulate
        emulate(engine)
    x, w = cl.randn((90, 300)), cl.randn((300, 20))
    results = [cl.sum(cl.softmax(x[:rows] @ w), axis=0) for rows in range(85, 90)]
    for _ in range(16):
        x = x - 0.1 * cl.mean(x * x * x, axis=0)
        results.append(float(cl.sum(x)))
    results.append(cl.jit(lambda x: cl.sum(cl.exp(x), axis=1))(x))
    print(hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in results)).hexdigest())
    print(*[sum(words in line for line in log) for words in ("fully", "stored", "all its runs")])
"""


def test_a_script_gives_the_same_bits_with_cold_and_warm_caches(device, tmp_path):
    if device == "cpu":
        pytest.importorskip("tests.support.emulator.device", reason="needs the CUDA bindings")
    cold, warm = (
        run_script(BITS_OF_A_SCRIPT, device, CUELIST_CACHE_DIR=str(tmp_path), PYTHONHASHSEED=seed)
        for seed in "12"
    )
    assert cold[0] == warm[0]
    planned, _, earned = map(int, cold[1].split())
    assert earned and (cold[1], warm[1]) == (f"{planned} 0 {earned}", f"0 {planned} {earned}")


def test_a_lone_step_takes_new_operands_and_numbers_however_they_share_buffers(engine, rng):
    values = rng.integers(9, size=(2, 6, 6)).astype(np.float32)
    a, b = map(cl.asarray, values)
    for first, second in ((0, 0), (0, 1), (1, 0), (1, 1)) * 2:
        x, y = (a, b)[first], (a, b)[second]
        assert_same(x @ y, values[first] @ values[second])
        assert_same(x - y, values[first] - values[second])
        assert_same(x * second, values[first] * second)
        x -= y
        values[first] -= values[second]
        assert_same(x, values[first])
        x += 1 + first
        values[first] += 1 + first
        engine.submit()
