"""Kernels and schedules on disk. It needs NVRTC, and no GPU."""

import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from attrs import evolve

import cuelist as cl
from cuelist.engine import disk_cache
from cuelist.engine.ir.program import Program
from cuelist.engine.runtime import program_cache, stored_schedules
from cuelist.engine.runtime.binding import encode, still_wanted
from tests.support.checks import run_script
from tests.support.offline import A100, H100

compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
control = pytest.importorskip("cuelist.engine.devices.cuda.control")

COUNTS_ITS_COMPILES = """
    import cuelist as cl
    from cuelist.engine.devices.cuda import compiler
    from cuelist.engine.devices.cuda import control

    compiles, compile_source = [], compiler.compile_source
    compiler.compile_source = lambda *args: compiles.append(args) or compile_source(*args)
    wanted = control.COUNT_DOWN, "sm_80"
    binary = compiler.stored_binary(*wanted) or compiler.compile_and_store(*wanted)
    assert binary.cubin.startswith(b"\\x7fELF")
    assert cl.jit(cl.matmul)(cl.ones((2, 3)), cl.ones((3, 2))).tolist() == [[3, 3], [3, 3]]
    print(len(compiles))
"""
SCALE = 'extern "C" __global__ void scale(float* x) { x[threadIdx.x] *= FACTOR; }'


@pytest.fixture(autouse=True)
def no_stored_schedules(tmp_path, monkeypatch):
    """Unlike other tests, these store schedules, in an empty folder."""
    monkeypatch.setenv("CUELIST_CACHE_DIR", str(tmp_path))


@pytest.fixture
def schedule(monkeypatch):
    """Gives a function's schedule as a new engine would find it, and whether that planned it."""
    plans, make_schedule = [], program_cache.make_schedule
    monkeypatch.setattr(
        program_cache, "make_schedule", lambda *x, **y: plans.append(x) or make_schedule(*x, **y)
    )

    def schedule(function, target=H100, shape=(512, 512), dtype=cl.float32):
        with cl.Engine("cpu") as engine:
            runtime, x = engine._runtime, cl.empty(shape, dtype)
            runtime.device.target = target
            with runtime.record_apart("only lowered") as recording:
                _held = function(x)
            code, buffers, _ = encode(recording.entries)
            plans.clear()
            return runtime.programs.schedule(Program(code, still_wanted(buffers)), ""), bool(plans)

    return schedule


def described(schedule):
    return re.sub(" at 0x[0-9a-f]+", "", repr(schedule))


def layer(x):
    return cl.softmax(x @ x.T)[cl.argmax(x, 1)] * 2


def loop(x, step=cl.exp):
    return cl.while_loop(lambda x: x.sum() < 1, lambda x: (step(x),), (x,), max_steps=3)


def scaled(x, factor="2"):
    cl.Kernel(SCALE.replace("FACTOR", factor), "scale", reference=lambda x: None)(1, 32, x)


def test_16_processes_share_an_empty_cache_and_a_second_run_compiles_nothing(device, tmp_path):
    def compiles_in_a_new_process(_=None):
        return int(run_script(COUNTS_ITS_COMPILES, device)[0])

    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(compiles_in_a_new_process, range(16))) > 0
    assert compiles_in_a_new_process() == 0
    assert {len(entry.name) for entry in tmp_path.glob("*/*")} == {64}  # no draft is left


def test_a_damaged_or_unwritable_cache_only_costs_a_compile(tmp_path, monkeypatch):
    wanted = control.COUNT_DOWN, "sm_90a"
    binary = compiler.compile_and_store(*wanted)
    assert compiler.stored_binary(*wanted) == binary
    assert compiler.stored_binary(control.COUNT_DOWN, "sm_80") is None

    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert compiler.stored_binary(*wanted) is None
    assert compiler.compile_and_store(*wanted) == compiler.stored_binary(*wanted) == binary

    monkeypatch.setenv("CUELIST_CACHE_DIR", str(entry / "a file is no folder"))
    assert (compiler.compile_and_store(*wanted), compiler.stored_binary(*wanted)) == (binary, None)


def test_the_cache_drops_its_oldest_entries_and_no_other_file(tmp_path):
    cache = disk_cache.DiskCache("small", 10 * disk_cache.SMALLEST_ENTRY)
    keys = [f"{number:064x}" for number in range(1, disk_cache.PRUNE_EVERY + 1)]
    for age, key in enumerate(keys):
        cache.write(key, b"content")
        os.utime(tmp_path / "small" / key, (age, age))
        (tmp_path / "small" / "notes").touch()
    assert sorted(entry.name for entry in tmp_path.glob("*/*")) == [*keys[-10:], "notes"]


@pytest.mark.parametrize("function", [layer, scaled])
def test_a_stored_schedule_is_the_planned_one(schedule, function):
    (first, was_planned), (second, was_planned_again) = (schedule(function) for _ in range(2))
    assert (was_planned, was_planned_again) == (True, False)
    assert described(second) == described(first)


def test_no_other_program_device_or_planner_finds_a_stored_schedule(schedule, monkeypatch):
    others = [
        partial(schedule, layer),
        partial(schedule, layer, A100),
        partial(schedule, layer, evolve(H100, sm_count=114)),
        partial(schedule, layer, shape=(512, 513)),
        partial(schedule, layer, dtype=cl.bfloat16),
        partial(schedule, lambda x: cl.exp(x) + 1),
        partial(schedule, lambda x: (y := cl.exp(x), y + 1)),
        partial(schedule, loop),
        partial(schedule, partial(loop, step=cl.sin)),
        partial(schedule, scaled),
        partial(schedule, partial(scaled, factor="3")),
    ]
    assert [other()[1] for other in others * 2] == [True] * len(others) + [False] * len(others)
    monkeypatch.setattr(stored_schedules, "planner_digest", lambda: "another release")
    assert schedule(layer)[1]


@pytest.mark.parametrize("damage", ["cut short", "one bit", "another entry's", "code"])
def test_a_damaged_schedule_is_planned_again(schedule, tmp_path, damage):
    schedule(cl.exp)
    (other,) = tmp_path.glob("schedules/*")
    right, _ = schedule(layer)
    (entry,) = set(tmp_path.glob("schedules/*")) - {other}
    content = entry.read_bytes()

    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made by the file"),)

    if damage == "code":
        disk_cache.SCHEDULES.write(entry.name, pickle.dumps(Command()))
    elif damage == "one bit":
        entry.write_bytes(content[:900] + bytes([content[900] ^ 1]) + content[901:])
    else:
        entry.write_bytes(content[:-1] if damage == "cut short" else other.read_bytes())
    again, was_planned = schedule(layer)
    assert was_planned and described(again) == described(right) and not schedule(layer)[1]
    assert not (tmp_path / "made by the file").exists()
