"""The tutorial's C++ spelling: what returns a status, and what raises."""

import numpy as np
import pytest

import cuelist as cl
from cuelist import oa
from cuelist.oa import FnMatrix
from examples import tu_matmul


@pytest.fixture
def oa_engine(device):
    engine = oa.Engine.create(device).getValue()
    yield engine
    assert engine.close().isOk()


def test_record_submit_wait_and_copy(oa_engine):
    product = FnMatrix.matMulNt(FnMatrix.full([2, 3], 1), FnMatrix.full([2, 3], 2.0))
    submitted = oa_engine.submit()
    assert submitted.isOk() and not submitted.isError()
    status = oa_engine.wait(submitted.getValue())
    assert (status.getCode(), status.getCodeName()) == (oa.StatusCode.Ok, "OK")
    assert status.getMessage() == ""
    values = np.empty(4, np.float32)
    assert FnMatrix.copyToHost(product, values).isOk()
    assert values.tolist() == [6, 6, 6, 6]
    assert oa_engine.deviceName() == product.engine.device_name


def test_the_deliberate_differences(oa_engine):
    assert oa_engine.submit().isOk()
    plan = oa_engine.capture(lambda: FnMatrix.rand([8])).getValue()
    in_flight = [oa_engine.submit(plan).getValue() for _ in range(3)]
    assert all(oa_engine.wait(event).isOk() for event in in_flight)
    before = plan.outputs.numpy()
    oa_engine.submit(plan)
    assert not np.array_equal(before, plan.outputs.numpy())


def test_products_equal_numpy(oa_engine, rng):
    a, b = (rng.integers(-4, 5, (2, rows, 5)).astype(np.float32) for rows in (3, 4))
    x, w = cl.asarray(a), cl.asarray(b)
    np.testing.assert_array_equal(FnMatrix.bmmNt(x, w).numpy(), a @ b.mT)
    np.testing.assert_array_equal(FnMatrix.bmm(x, w.mT).numpy(), a @ b.mT)
    layer = FnMatrix.linear(x[0], w[0], FnMatrix.ones([4]))
    np.testing.assert_array_equal(layer.numpy(), a[0] @ b[0].T + 1)


def test_each_precision_reaches_the_product(oa_engine, monkeypatch):
    monkeypatch.setattr(cl, "matmul_nt", lambda a, b, precision: precision)
    kinds = oa.MatMulPrecision
    asked = [FnMatrix.matMulNt(None, None, kind) for kind in (kinds.Auto, kinds.Fp32, kinds.Bf16)]
    assert [*asked, FnMatrix.matMulNt(None, None)] == ["fast", "fp32", "bf16", "fast"]


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("matMulNt", [2, 3], [3, 2]),
        ("bmm", [2, 3], [3, 2]),
        ("bmm", [1, 2, 3], [2, 3, 2]),
        ("bmmNt", [2, 2, 3], [2, 3, 2]),
    ],
)
def test_matrix_calls_raise_with_the_shapes_as_given(oa_engine, name, a, b):
    with pytest.raises(cl.ShapeError) as caught:
        getattr(FnMatrix, name)(FnMatrix.zeros(a), FnMatrix.zeros(b))
    assert f"A {tuple(a)} and B {tuple(b)}" in str(caught.value)


def test_engine_calls_return_their_errors(oa_engine):
    assert oa_engine.submit("plan").getStatus().getCodeName() == "INVALID_ARGUMENT"
    assert oa_engine.wait(oa_engine.submit()).getCode() == oa.StatusCode.InvalidArgument
    assert oa_engine.capture(lambda: None).getStatus().getCodeName() == "FAILED_PRECONDITION"
    failed = oa_engine.capture(lambda: 1 / 0)
    assert not failed and "ZeroDivisionError" in failed.getStatus().getMessage()
    with pytest.raises(ZeroDivisionError):
        failed.getValue()
    assert oa_engine.submit().isOk()
    assert oa_engine.close().isOk()
    assert "closed" in oa_engine.submit().getStatus().getMessage()


def test_every_error_has_a_status_code():
    codes = {kind.code for kind in cl.Error.__subclasses__()} | {"DEVICE_NOT_FOUND", "OK"}
    assert codes == set(oa.StatusCode)


@pytest.mark.parametrize(
    ("destination", "code"),
    [
        (np.zeros(5, np.float32), "SHAPE_MISMATCH"),
        (np.zeros(4, np.float64), "DTYPE_MISMATCH"),
        (np.frombuffer(bytes(16), np.float32), "INVALID_ARGUMENT"),
        ([0.0] * 4, "INVALID_ARGUMENT"),
    ],
)
def test_a_wrong_destination_is_left_alone(oa_engine, destination, code):
    assert FnMatrix.copyToHost(FnMatrix.ones([2, 2]), destination).getCodeName() == code
    assert not np.any(destination)


def test_copy_into_a_strided_array(oa_engine):
    parent = np.zeros((2, 4), np.float32)
    assert FnMatrix.copyToHost(cl.arange(4.0), parent[:, ::2]).isOk()
    assert parent.tolist() == [[0, 0, 1, 0], [2, 0, 3, 0]]


@pytest.mark.parametrize(("returned", "exit_code"), [(0, 0), (3, 3), (None, 0)])
def test_main_lends_an_engine_and_closes_it(device, monkeypatch, returned, exit_code):
    monkeypatch.setenv("CUELIST_DEVICE", device)
    lent = []

    @oa.main("Test")
    def run(engine):
        lent.append((engine, engine.submit().isOk()))
        return returned

    assert run() == exit_code
    [(engine, was_open)] = lent
    assert was_open and engine.submit().isError()


def test_main_says_why_there_is_no_engine(monkeypatch, capsys):
    monkeypatch.setenv("CUELIST_DEVICE", "tpu")
    assert oa.main("Test")(lambda engine: 0)() == 1
    assert "Test: INVALID_ARGUMENT: Unknown device 'tpu'" in capsys.readouterr().err


def test_the_port_passes_and_can_fail(device, monkeypatch, capsys):
    monkeypatch.setenv("CUELIST_DEVICE", device)
    monkeypatch.setattr(tu_matmul, "SAMPLES", 1)
    assert tu_matmul.run() == 0 and "GFLOP/s" in capsys.readouterr().out
    monkeypatch.setattr(FnMatrix, "matMulNt", cl.matmul)
    assert tu_matmul.run() == 1 and "FAILED" in capsys.readouterr().out
