"""The commands: their files, their exit codes, and no traceback whatever happens."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import cuelist as cl
from cuelist._tools.cli import tutorial
from cuelist._tools.cli.main import main
from cuelist._tools.tutorial import shapes
from cuelist._tools.tutorial.shapes import Case

ROOT = Path(__file__).parents[2]
SMALL = (Case("wide", 8, 24, 16), Case("ragged", 5, 7, 3))
matmul_nt = cl.matmul_nt


@pytest.fixture
def cuelist(monkeypatch, capsys, tmp_path):
    """Runs a command line in an empty folder, on small shapes. Gives the code and all output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUELIST_DEVICE", "cpu")
    monkeypatch.setattr(shapes, "CHECKED", shapes.CHECKED[-1:])
    monkeypatch.setattr(shapes, "TIMED", SMALL)
    monkeypatch.setattr(shapes, "GRID", SMALL)

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        return code, "".join(capsys.readouterr())

    return run


def read_csv(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def start(*arguments, **streams):
    command = [sys.executable, "-m", "cuelist", *arguments]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, **streams)


def test_the_tutorial_writes_its_three_files(cuelist, device):
    code, output = cuelist(f"tutorial --device {device} --json r.json --csv r.csv --plot r.png")
    assert code == 0 and "[6. 6.]" in output and "[2/2] timing ragged" in output
    assert ("fewer samples" in output) == (device == "cpu")
    record = json.loads(Path("r.json").read_text())
    assert record["device"].startswith(device) and record["version"] == cl.__version__
    assert bool(record["driver"]) == bool(record["nvrtc"]) == (device == "cuda")
    checks = [(check["precision"], check["ok"]) for check in record["checks"]]
    assert checks == [("fp32", True), ("fast", True), ("bf16", True)]

    timings = record["timings"]
    assert len(timings) == 2 * 6 * (1 if device == "cpu" else 2)
    assert [(row["section"], row["batch"]) for row in timings[:6]] == [
        *((section, 1) for section in ("public", "preallocated", "replay", "pipeline")),
        ("batch", 4),
        ("batch", 8),
    ]
    for row in timings:
        flops = 2 * row["batch"] * row["m"] * row["n"] * row["k"]
        assert row["gflops"] == pytest.approx(flops / row["p50_ms"] / 1e6)
        assert (row["p95_ms"] is None) == (row["samples"] < 20)
        assert row["route"] and row["error"] <= 1e-4
    assert [float(row["p50_ms"]) for row in read_csv("r.csv")] == [t["p50_ms"] for t in timings]
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")


def test_the_grid_has_its_own_columns(cuelist, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cuelist("tutorial --grid --csv=~/grid.csv")[0] == 0
    rows = read_csv("grid.csv")
    assert ",".join(rows[0]) == "shape,m,n,k,precision,p50_ms,p95_ms,gflops"
    assert [row["shape"] for row in rows] == ["wide", "ragged"]


def test_against_torch(cuelist, device):
    pytest.importorskip("torch")
    code, output = cuelist(f"tutorial --device {device} --against torch --json r.json")
    assert code == 0 and "Sustained" in output
    timings = json.loads(Path("r.json").read_text())["timings"]
    assert timings[-1]["section"] == "sustained"
    for row in timings:
        assert row["ratio"] == pytest.approx(row["peer_p50_ms"] / row["p50_ms"])
        assert row["peer_error"] < 1e-5


def test_a_failed_check_exits_1_and_stays_valid_json(cuelist, monkeypatch):
    def nan_on_ragged(a, b, **options):
        return matmul_nt(a * (float("nan") if len(a) == 5 else 1), b, **options)

    monkeypatch.setattr(cl, "matmul_nt", nan_on_ragged)
    code, output = cuelist("tutorial --grid --json r.json")
    record = json.loads(Path("r.json").read_text(), parse_constant=pytest.fail)
    assert code == 1 and "FAILED" in output and "All checks passed" not in output
    assert (record["checks"][-1]["ok"], record["checks"][-1]["error"]) == (False, None)
    assert [row["name"] for row in record["timings"]] == ["wide"]


@pytest.mark.parametrize(
    ("options", "expected_code", "cause"),
    [
        ("--device tpu", 2, "Unknown device 'tpu'"),
        ("--device cuda:99", 1, "cuelist: "),
        ("--against jax", 2, "invalid choice"),
        ("--against torch", 2, "needs PyTorch"),
        ("--csv missing/r.csv", 2, "No such file"),
        ("--csv .", 2, "Is a directory"),
        ("--csv folder/", 2, "Is a directory"),
        ("--csv ./kept.json", 2, "its own file"),
        ("--csv new.csv --plot r.txt", 2, "must end in .png"),
        ("--plot r.png", 2, "pip install matplotlib"),
        ("--checks-only --csv r.csv", 2, "need timings"),
    ],
)
def test_bad_input_stops_at_once_and_changes_no_file(
    cuelist, monkeypatch, options, expected_code, cause
):
    for module in ("cuelist._tools.tutorial.torch_peer", "matplotlib"):
        monkeypatch.setitem(sys.modules, module, None)
    Path("kept.json").write_text("earlier results")
    code, output = cuelist(f"tutorial --json kept.json {options}")
    assert code == expected_code and cause in output and "Checks" not in output
    assert os.listdir() == ["kept.json"] and Path("kept.json").read_text() == "earlier results"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_does_not_cost_the_tables(cuelist):
    code, output = cuelist("tutorial --grid --json /dev/full")
    assert code == 1 and "No space left" in output and "GFLOP/s" in output


def test_an_unforeseen_error_is_one_line(cuelist, monkeypatch):
    monkeypatch.setattr(tutorial, "run", lambda arguments: 1 / 0)
    code, output = cuelist("tutorial")
    assert code == 1 and output.count("\n") == 1 and "ZeroDivisionError" in output


def test_info_names_the_devices_and_the_cache(cuelist, device, monkeypatch, tmp_path):
    monkeypatch.setenv("CUELIST_CACHE_DIR", str(tmp_path))
    with cl.Engine(device) as engine:
        code, output = cuelist("info")
        assert code == 0 and engine.device_name in output and str(tmp_path) in output


def test_info_says_why_no_gpu_can_be_used():
    with start("info", stdout=subprocess.PIPE, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}) as p:
        output, errors = p.communicate()
    assert (p.returncode, errors) == (0, "") and "unusable: " in output


def test_ctrl_c_is_quiet():
    def allow_interrupts():  # a background job inherits SIGINT as ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)

    options = {"stdout": subprocess.DEVNULL, "preexec_fn": allow_interrupts}
    with start("tutorial", "--device", "cpu", **options) as process:
        assert "timing" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130 and "interrupted" in errors and "Traceback" not in errors


@pytest.mark.parametrize("line", ["info", "tutorial --device cpu --checks-only", "--help"])
def test_a_closed_pipe_is_quiet(monkeypatch, line):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with start(*line.split(), stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == ""
