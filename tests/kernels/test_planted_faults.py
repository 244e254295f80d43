"""Faults planted in the CUDA lowering, each of which must show without a GPU."""

import pytest
from attrs import evolve

import cuelist as cl
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen import nest_launches
from cuelist.ops.codegen.cuda_nest import CudaNest, run_method_source
from cuelist.ops.codegen.schedules.by_class import forget_schedules
from cuelist.ops.codegen.schedules.structure import Structure
from cuelist.ops.elementwise.table import FUNCTIONS
from cuelist.ops.gemm.routes import tensor_maps
from tests.support.checks import assert_same, open_engine, whole_numbers


def check_programs(rng):
    a, b = whole_numbers(rng, (2, 72, 1024))
    with open_engine("emulator") as engine:
        engine._runtime.tiers.always_plans_fully = True
        device = engine._runtime.device
        device.target = evolve(device.target, forced_route="wgmma")
        x, y = cl.asarray(a), cl.asarray(b)
        assert_same(x[:, 1:-3] - y[:, 4:], a[:, 1:-3] - b[:, 4:])
        assert_same(cl.sum(x, 1), a.sum(1))
        assert_same(cl.matmul_nt(x[:, :64], y[:, :64]), a[:, :64] @ b[:, :64].T)


def change_launches(monkeypatch, change):
    emit = Lowering.emit

    def changed(lowering, *arguments, **options):
        emit(lowering, *arguments, **options)
        lowering.launches[-1] = change(lowering.launches[-1])

    monkeypatch.setattr(Lowering, "emit", changed)


def change_calls(monkeypatch, change):
    change_launches(monkeypatch, lambda launch: evolve(launch, work=change(launch.work)))


def reversed_subtraction(monkeypatch):
    reversed_ = FUNCTIONS["subtract"]._replace(cuda="op::subtract({1}, {0})")
    monkeypatch.setitem(FUNCTIONS, "subtract", reversed_)


def swapped_reduction_parameters(monkeypatch):
    def swapped(name, bound, tiling):
        code = CudaNest(name, bound, tiling)
        if bound.nest.reductions:
            members = code.struct.members
            members["extent0"], members["extent1"] = members["extent1"], members["extent0"]
        return code

    monkeypatch.setattr(nest_launches, "CudaNest", swapped)


def dropped_parameter(monkeypatch):
    change_calls(monkeypatch, lambda call: evolve(call, parameters=(call.parameters[0][:-1],)))


def undeclared_write(monkeypatch):
    change_launches(monkeypatch, lambda x: evolve(x, reads=x.reads + x.writes, writes=()))


def undeclared_read(monkeypatch):
    def last_row_left_out(launch):
        (slot, layout), *others = launch.reads
        shorter = layout.narrow(0, 0, layout.shape[0] - 1)
        return evolve(launch, reads=(type(launch.reads[0])(slot, shorter), *others))

    change_launches(monkeypatch, last_row_left_out)


def missing_barrier(monkeypatch):
    def without(call):
        text = f"#define __syncthreads()\n{call.source.text}"
        return evolve(call, source=evolve(call.source, text=text))

    change_calls(monkeypatch, without)


def misaligned_vectors(monkeypatch):
    monkeypatch.setattr(Structure, "is_vector", lambda *_: True)


def too_little_shared_memory(monkeypatch):
    change_calls(monkeypatch, lambda call: evolve(call, shared_bytes=call.shared_bytes // 2))


def short_tensor_map_box(monkeypatch):
    of_operand = tensor_maps.of_operand
    monkeypatch.setattr(
        tensor_maps, "of_operand", lambda x, rows, *rest: of_operand(x, rows // 2, *rest)
    )


@pytest.fixture(autouse=True)
def no_schedule_outlives_its_fault():
    run_method_source.cache_clear()
    yield
    run_method_source.cache_clear()
    forget_schedules()


def test_the_programs_pass_as_they_are(rng):
    check_programs(rng)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (reversed_subtraction, "not equal"),
        (swapped_reduction_parameters, "not equal|reduce_sum, .* outside"),
        (dropped_parameter, "a parameter of"),
        (undeclared_write, "does not declare it writes"),
        (undeclared_read, "reads .* outside all that the launch declares"),
        (missing_barrier, "races with"),
        (misaligned_vectors, "misaligned"),
        (too_little_shared_memory, "reduce_sum, .* writes 4 bytes outside"),
        (short_tensor_map_box, "wait for each other for ever"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_found(monkeypatch, rng, plant, symptom):
    plant(monkeypatch)
    with pytest.raises((AssertionError, cl.DeviceError), match=symptom):
        check_programs(rng)
