"""The disk cache of compiled kernels. It needs NVRTC, and no GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cuelist.engine.devices.cuda import disk_cache
from tests.support.checks import run_script

compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")
control = pytest.importorskip("cuelist.engine.devices.cuda.control")

COUNTS_ITS_COMPILES = """
    import cuelist as cl
    from cuelist.engine.devices.cuda import compiler
    from cuelist.engine.devices.cuda import control

    compiles, compile_source = [], compiler.compile_source
    compiler.compile_source = lambda *args: compiles.append(args) or compile_source(*args)
    assert compiler.binary_for(control.COUNT_DOWN, "sm_80").cubin.startswith(b"\\x7fELF")
    assert (cl.ones((2, 3)) @ cl.ones((3, 2))).tolist() == [[3, 3], [3, 3]]
    print(len(compiles))
"""


def test_16_processes_share_an_empty_cache_and_a_second_run_compiles_nothing(device, tmp_path):
    def compiles_in_a_new_process(_=None):
        return int(run_script(COUNTS_ITS_COMPILES, device, CUELIST_CACHE_DIR=str(tmp_path))[0])

    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(compiles_in_a_new_process, range(16))) > 0
    assert compiles_in_a_new_process() == 0
    assert {entry.suffix for entry in tmp_path.iterdir()} == {".kernel"}


def test_a_damaged_or_unwritable_cache_only_costs_a_compile(tmp_path, monkeypatch):
    compiles, compile_source = [], compiler.compile_source
    monkeypatch.setattr(
        compiler, "compile_source", lambda *args: compiles.append(args) or compile_source(*args)
    )

    def fetch():
        return compiler.binary_for(control.COUNT_DOWN, "sm_90a")

    monkeypatch.setenv("CUELIST_CACHE_DIR", str(tmp_path / "cache"))
    binary = fetch()
    assert (fetch(), len(compiles)) == (binary, 1)

    (entry,) = disk_cache.folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert (fetch(), fetch(), len(compiles)) == (binary, binary, 2)
    assert compiler.binary_for(control.COUNT_DOWN, "sm_80") != binary

    monkeypatch.setenv("CUELIST_CACHE_DIR", str(entry / "a file is no folder"))
    assert fetch() == binary


def test_the_cache_drops_its_oldest_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("CUELIST_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 10_000)
    for number in range(disk_cache.PRUNE_EVERY + 1):
        disk_cache.write(f"{number:x}", bytes(968))
    assert len(list(tmp_path.iterdir())) == 10
