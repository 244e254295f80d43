"""The two teaching examples, and that the lab's kernels compile."""

import re
from pathlib import Path

import pytest

import cuelist as cl
from cuelist.engine.ir.launch import KernelSource
from examples import grids, why_transpose

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "path", ["cuelist/_tools/lab/naive.cu", "examples/grids.cu", "examples/why_transpose.cu"]
)
def test_the_kernels_compile(path):
    compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
    text = (ROOT / path).read_text()
    source = KernelSource(re.search(r"__global__ void (\w+)", text)[1], text, is_ours=False)
    result = compiler.compile_source(source, "sm_75", [])
    assert result.binary.cubin.startswith(b"\x7fELF") and "warning" not in result.log


def test_why_transpose_measures_each_device(device, capsys):
    why_transpose.main(device, m=5, n=21, k=18)
    output = capsys.readouterr().out
    assert output.count("A B takes") == (1 if device == "cpu" else 2)
    assert ("GPU: not run" in output) == (device == "cpu")


def test_why_transpose_times_no_wrong_product(monkeypatch):
    monkeypatch.setattr(why_transpose, "a_times_bt", why_transpose.a_times_b)
    with pytest.raises(SystemExit, match="wrong"):
        why_transpose.main("cpu", m=4, n=4, k=4)


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ((3, 1), "A B^T is 3.0 times faster. transposed"),
        ((1, 2), "A B is 2.0 times faster. plain"),
        ((1, 1.05), "They are about as fast. tie"),
    ],
)
def test_the_explanation_follows_the_measurement(times, verdict):
    assert why_transpose.CPU_REASONS.keys() == why_transpose.GPU_REASONS.keys()
    reasons = {key: key for key in why_transpose.CPU_REASONS}
    assert why_transpose.explain(*times, reasons).endswith(verdict)


def test_grids_teaches_its_four_lessons(device, capsys):
    grids.main(device)
    output = capsys.readouterr().out
    for fact in (
        "[200 201 202 203]",
        "a grid of (4, 4)",
        "4096 threads, the bounds check stops 1596",
        "a grid of (4, 3, 3)",
        "holds 41949",
        "got (1, 65598)",
        "[104955900, 104955901]",
    ):
        assert fact in output


@pytest.mark.parametrize(("written", "complaint"), [(2501, "past the end"), (2500, "wrong labels")])
def test_grids_reports_a_faulty_kernel(monkeypatch, written, complaint):
    monkeypatch.setattr(grids, "label_on_cpu", lambda memory, *shape: memory[:written].fill(0))
    with cl.Engine("cpu"), pytest.raises(SystemExit, match=complaint):
        grids.bounds_check()


@pytest.mark.gpu
def test_the_bounds_check_is_needed(monkeypatch):
    unchecked = grids.SOURCE.replace("if (row < rows && column < columns) ", "")
    monkeypatch.setattr(grids, "SOURCE", unchecked)
    with cl.Engine("cuda"), pytest.raises(SystemExit, match="past the end"):
        grids.bounds_check()
