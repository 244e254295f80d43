"""The lab: every method's arithmetic, its check, its extrapolation, and the command."""

import csv
import json
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from cuelist._tools.cli.main import main
from cuelist._tools.lab import cpu, gpu, measure, methods
from cuelist._tools.lab.cell import Cell, time_text
from cuelist._tools.lab.findings import findings
from cuelist._tools.lab.measure import Trial
from cuelist._tools.lab.plot import draw
from cuelist._tools.lab.problem import TOLERANCE, LabProblem
from cuelist._tools.tutorial.timing import Budget
from tests.support.checks import count_slowly

WHOLE = slice(None), slice(None)
NAMES = ["naive", "ddot", "daxpy", "dgemm"]
CUBLAS = "nvmath.bindings.cublas"


@pytest.fixture(autouse=True)
def one_sample(monkeypatch):
    monkeypatch.setattr(measure, "BUDGET", Budget(seconds=0, min_samples=1, max_seconds=1))
    monkeypatch.setattr(measure, "SLOW_SECONDS", 60)


@pytest.fixture
def lab_device(device):
    if device == "cuda":
        pytest.importorskip(CUBLAS, reason="the cuBLAS rows need nvmath-python")
    return device


@pytest.fixture
def own_methods(lab_device, engine):
    """Those that run on the device under test."""
    with methods.available(engine) as every:
        chosen = [method for method in every if method.device == engine.device]
        assert [method.name for method in chosen] == [*NAMES, "cuelist"]
        yield chosen


@pytest.fixture
def lab(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder. Gives the code and all output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUELIST_DEVICE", "cpu")
    return lambda line: (main(["lab", *line.split()]), "".join(capsys.readouterr()))


def signed(rng, m, n, k):
    return LabProblem(rng.standard_normal((m, n)), rng.standard_normal((n, k)))


def make_everything_slow(monkeypatch):
    monkeypatch.setattr(measure, "SLOW_SECONDS", 0)
    monkeypatch.setattr(measure, "PREFIX_SECONDS", 0)


@pytest.mark.parametrize("shape", [(19, 7, 35), (1, 5, 3), (4, 1, 3), (4, 5, 1)])
def test_every_method_multiplies_signed_reals(own_methods, rng, shape):
    problem = signed(rng, *shape)
    expected = (problem.a[:, :, None] * problem.b).sum(axis=1)
    for method in own_methods:
        got = Trial(method, problem).product()
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-13, err_msg=method.name)


def test_parts_make_up_the_whole(own_methods, rng, monkeypatch):
    make_everything_slow(monkeypatch)
    problem = signed(rng, 5, 3, 4)
    prefixes = [Trial(method, problem).measure() for method in own_methods]
    naive_share = 1 / 5 if own_methods[0].device == "cpu" else 1
    assert [cell.share for cell in prefixes] == [naive_share, 1 / 4, 1 / 4, 1, 1]
    wholes = [Trial(method, problem).measure(full=True) for method in own_methods]
    assert all(cell.ok for cell in prefixes + wholes)
    assert not any(cell.extrapolated for cell in wholes)


@pytest.mark.gpu
def test_cublas_waits_for_recorded_work():
    pytest.importorskip(CUBLAS, reason="the cuBLAS rows need nvmath-python")
    from cuelist._tools.lab import cublas

    with cl.Engine("cuda"), cublas.opened() as handle:
        a, c = cl.asarray(np.ones((1, 1))), cl.asarray(np.zeros((1, 1)))
        counter = cl.zeros((1, 1), cl.int32)
        for expected in (1, 4):  # the first turn loads cuBLAS's kernel, which outlasts the delay
            count_slowly(counter, 0.05)
            a[...] = counter
            cublas.bind(cublas.dgemm, handle, a, a, c)()
            assert c.item() == expected


@pytest.mark.gpu
def test_the_naive_kernel_covers_more_rows_than_one_grid(rng):
    problem = signed(rng, gpu.MAX_GRID_Y * gpu.BLOCK + 3, 2, 1)
    with cl.Engine("cuda"):
        c = cl.zeros((len(problem.a), 1), cl.float64)
        gpu.naive(cl.asarray(problem.a), cl.asarray(problem.b), c)
        np.testing.assert_allclose(c.numpy(), problem.a @ problem.b, rtol=0, atol=1e-13)


def test_the_operands_are_seeded_integers_from_1_to_10():
    problem = LabProblem.draw((20, 30, 40))
    assert (problem.a.shape, problem.b.shape, problem.a.dtype) == ((20, 30), (30, 40), np.float64)
    assert set(problem.a.flat) == set(problem.b.flat) == set(range(1, 11))
    assert np.array_equal(problem.b, LabProblem.draw((20, 30, 40)).b)


@pytest.mark.parametrize("fault", [1, np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (101, 77), (299, 199)])
def test_the_check_sees_one_wrong_element_anywhere(place, fault):
    problem = LabProblem.draw((300, 50, 200))
    c = problem.a @ problem.b
    assert problem.error_of(c, WHOLE) == 0
    c[place] += fault
    assert problem.error_of(c, WHOLE) > TOLERANCE


def test_the_check_sees_float32(rng):
    problem = signed(rng, 9, 8, 7)
    assert problem.error_of((problem.a @ problem.b).astype(np.float32), WHOLE) > TOLERANCE


@pytest.mark.parametrize(("full", "share"), [(False, 4 / 1000), (True, 1)])
def test_a_prefix_is_scaled_by_its_share(monkeypatch, full, share):
    clock, inner_sizes = [0.0], set()

    def rows_of_a_32nd_second(a, b, c):
        clock[0] += len(c) / 32
        inner_sizes.add(b.shape)
        c[...] = a @ b

    monkeypatch.setattr(measure, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(measure, "SLOW_SECONDS", 1)
    method = methods.Method("fake", partial(partial, rows_of_a_32nd_second), in_parts=True)
    cell = Trial(method, LabProblem.draw((1000, 6, 7))).measure(full=full)
    assert (cell.share, cell.extrapolated, cell.ok) == (share, not full, True)
    assert cell.seconds == pytest.approx(1000 / 32) and inner_sizes == {(6, 7)}


def test_a_full_run_checks_beyond_its_prefix(monkeypatch):
    make_everything_slow(monkeypatch)
    problem = LabProblem.draw((3, 4, 5))

    def wrong_in_the_last_row(a, b, c):
        c[...] = a @ b + np.shares_memory(a, problem.a[-1])

    method = methods.Method("fake", partial(partial, wrong_in_the_last_row), in_parts=True)
    cell = Trial(method, problem).measure(full=True)
    assert (cell.ok, cell.seconds) == (False, None)


def test_daxpy_on_strided_columns_is_caught():
    method = methods.Method("daxpy", partial(partial, cpu.daxpy), column_major=True)
    problem = LabProblem.draw((3, 4, 5))
    assert Trial(method, problem).measure().ok
    assert not Trial(evolve(method, column_major=False), problem).measure().ok


def test_a_small_product_is_printed_in_full(lab, lab_device):
    code, output = lab(f"2 10 3 --device {lab_device}")
    problem = LabProblem.draw((2, 10, 3))
    c = "[" + "\n ".join("[{:4g} {:4g} {:4g}]".format(*row) for row in problem.a @ problem.b) + "]"
    assert code == 0 and "\nA =\n" in output and "\nB =\n" in output
    on_cpu = lab_device == "cpu"
    assert (output.count(c), output.count("not run")) == ((5, 4) if on_cpu else (9, 0))
    assert os.listdir() == []


@pytest.mark.parametrize("sizes", ["2 11 3", "2x11x3", "2, 11, 3", "2 X 1_1 \u00d7 +03"])
def test_sizes_as_people_type_them(lab, sizes):
    code, output = lab(f"{sizes} --json r.json")
    cell = json.loads(Path("r.json").read_text())["cells"][0]
    assert code == 0 and "A =" not in output and [cell[key] for key in "mnk"] == [2, 11, 3]


def test_the_table_marks_extrapolation_in_every_file(lab, lab_device, monkeypatch):
    make_everything_slow(monkeypatch)
    code, output = lab(f"--table --sizes 12,6 12 --device {lab_device}")
    record = json.loads(Path("cuelist-lab.json").read_text())
    cells, on_cpu = record["cells"], lab_device == "cpu"
    marks = [True] * 3 + [False] + ([] if on_cpu else [False, True, True, False]) + [False]
    assert code == 0 and "~ extrapolated" in output and "At N = 12 the fastest" in output
    assert [(cell["n"], cell["extrapolated"]) for cell in cells] == [
        (n, mark) for n in (6, 12) for mark in marks
    ]
    assert all(cell["ok"] and cell["seconds"] > 0 for cell in cells)
    assert (cells[-1]["method"], cells[-1]["device"]) == ("cuelist", record["device"])
    assert [row["method"] for row in record["not_run"]] == (NAMES if on_cpu else [])
    assert f"~{time_text(cells[0]['seconds'])}" in output
    rows = csv.DictReader(Path("cuelist-lab.csv").read_text().splitlines())
    assert [row["extrapolated"] for row in rows] == [str(mark) for mark in marks * 2]
    assert Path("cuelist-lab.png").read_bytes().startswith(b"\x89PNG")


def test_full_shows_a_bar_and_extrapolates_nothing(lab, monkeypatch):
    make_everything_slow(monkeypatch)
    code, output = lab("--table --sizes 6 --full --csv r.csv")
    assert code == 0 and "100%" in output and "~" not in output and os.listdir() == ["r.csv"]


def test_a_wrong_method_is_not_timed_and_exits_1(lab, monkeypatch):
    monkeypatch.setattr(cpu, "ddot", lambda a, b, c: c.fill(np.nan))
    code, output = lab("--table --sizes 4")
    cells = json.loads(Path("cuelist-lab.json").read_text(), parse_constant=pytest.fail)["cells"]
    assert code == 1 and "FAILED: CPU ddot" in output and "All checks passed" not in output
    assert [(cell["method"], cell["seconds"]) for cell in cells if not cell["ok"]] == [
        ("ddot", None)
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "three sizes"),
        ("5 5", "three sizes"),
        ("1,500 5 5", "got [1, 500, 5, 5]"),
        ("5 0 5", "got '0'"),
        ("5 -5 5", "got '-5'"),
        ("5 2.5 5", "got '2.5'"),
        ("five 5 5", "got 'five'"),
        ("3000000000 1 1", "from 1 to 2147483647"),
        ("1000000 1000000 1000000", "GiB of memory"),
        ("--table --sizes 5 1000000 6", "GiB of memory"),
        ("--table --sizes ,", "A size is an integer"),
        ("--table 5 5 5", "--sizes"),
        ("5 5 5 --plot r.png", "need --table"),
        ("5 5 5 --json r --csv r", "its own file"),
        ("5 5 5 --device tpu", "Unknown device"),
    ],
)
def test_bad_input_gets_one_line(lab, line, cause):
    code, output = lab(line)
    assert (code, output.count("\n"), os.listdir()) == (2, 1, []) and cause in output


@pytest.mark.parametrize("module", ["numba", "scipy.linalg", "matplotlib"])
def test_a_missing_library_names_the_install_line(lab, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    code, output = lab("5 5 5")
    assert (code, output.count("\n")) == (2, 1) and "pip install 'cuelist[lab]'" in output


def cell_of(label, n, seconds, share=1.0):
    device, method = label.split()
    return Cell(method, device, (n, n, n), 0.0, share, seconds)


def test_the_findings_follow_the_figures():
    times = {"cpu naive": (1e-3, 10), "cpu dgemm": (1e-4, 0.1), "cuda:0 dgemm": (2e-4, 1e-3)}
    times |= {"cuda:0 ddot": (0.1, 8), "cuda:0 daxpy": (0.04, 4), "cuda:0 cuelist": (1, 1.05e-3)}
    cells = [
        cell_of(label, n, pair[n == 1000]) for label, pair in times.items() for n in (1000, 100)
    ]
    text = " ".join(findings(cells))
    for claim in (
        "fastest is GPU dgemm (1 ms) and the slowest is CPU naive (10 s)",
        "8,000 times faster than ddot",
        "1,000,000 calls, at 8 us and 4 us each",
        "CPU naive grows as N^4.0",
        "GPU daxpy grows as N^2.0",
        "2.0 times slower than the CPU's at N = 100, and 100 times faster",
        "cuelist's product is about as fast as dgemm",
    ):
        assert claim in text
    assert "GPU" not in " ".join(findings([cell for cell in cells if cell.device == "cpu"]))


def test_the_plot_is_log_log_and_extrapolated_points_are_hollow():
    cells = [cell_of("cpu naive", 10, 1.0), cell_of("cpu naive", 20, 8.0, share=0.5)]
    (axes,) = draw(cells, "title").axes
    hollow = [line for line in axes.lines if line.get_markerfacecolor() == "white"]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert [point for line in hollow for point in line.get_xydata().tolist()] == [[20, 8]]


def test_times_keep_three_digits():
    seconds = 1234.5, 0.9996, 0.01234, 4.5e-7
    assert list(map(time_text, seconds)) == ["1230 s", "1 s", "12.3 ms", "0.45 us"]
