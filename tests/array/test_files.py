"""Saving and loading .npy and .npz files, to and from NumPy."""

import io

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, raises, whole_numbers
from tests.support.operands import NUMPY_TYPES


def test_every_type_passes_both_ways(engine, rng, tmp_path):
    for dtype in NUMPY_TYPES:
        values = whole_numbers(rng, (2, 3), dtype)
        cl.save(tmp_path / "ours", cl.asarray(values))
        np.testing.assert_array_equal(np.load(tmp_path / "ours.npy"), values, strict=True)
        np.save(tmp_path / "theirs", values.T.astype(dtype.newbyteorder()))
        assert_same(cl.load(tmp_path / "theirs.npy"), values.T)


@pytest.mark.parametrize("save", [cl.savez, cl.savez_compressed])
def test_an_archive_is_a_mapping_of_matrices(engine, tmp_path, save):
    save(tmp_path / "state", cl.eye(2, 3).T, step=7, rows=[cl.arange(2)] * 2, names=["a", "b"])
    with cl.load(tmp_path / "state.npz") as archive:
        assert sorted(archive) == sorted(archive.files) == ["arr_0", "names", "rows", "step"]
        assert len(archive) == 4 and "step" in archive and archive.get("missing") is None
        with cl.Engine("cpu"):
            loaded = dict(archive)
    assert loaded["step"].engine is engine and loaded["step"].tolist() == 7
    assert_same(loaded["arr_0"], np.eye(3, 2, dtype=np.float32))
    assert_same(loaded["rows"], np.array([[0, 1], [0, 1]]))
    assert type(loaded["names"]) is np.ndarray and loaded["names"].tolist() == ["a", "b"]
    with pytest.raises(AttributeError):  # NumPy's error for an archive that is closed
        archive["step"]


@pytest.mark.parametrize("save", [cl.save, cl.savez, lambda f, x: cl.savez_compressed(f, x=[x])])
def test_bfloat16_is_refused_before_the_file_is_touched(engine, tmp_path, save):
    with raises(cl.DTypeError, "bfloat16", "astype(cl.float32)"):
        save(tmp_path / "weights", cl.ones(2, cl.bfloat16))
    assert not list(tmp_path.iterdir())


def test_bfloat16_that_numpy_saved_as_bytes_is_refused_with_a_way_out(engine, tmp_path):
    np.save(file := tmp_path / "weights.npy", np.ones(2, cl.bfloat16))
    with raises(cl.DTypeError, "view(cl.bfloat16)"):
        cl.load(file)
    assert cl.asarray(np.load(file).view(cl.bfloat16)).tolist() == [1, 1]


def test_the_options_reach_numpy(engine, tmp_path):
    with pytest.raises(ValueError, match="allow_pickle"):
        cl.save(io.BytesIO(), {"rate": 2}, allow_pickle=False)
    cl.save(file := tmp_path / "settings.npy", {"rate": 2})
    with pytest.raises(ValueError, match="allow_pickle"):
        cl.load(file)
    assert cl.load(file, allow_pickle=True).item() == {"rate": 2}
    with pytest.raises(ValueError, match="max_header_size"):
        cl.load(file, max_header_size=1)
    with raises(cl.ArgumentError, "mmap_mode"):
        cl.load(file, "r")


def test_a_plan_cannot_keep_what_a_file_once_held(engine, tmp_path):
    cl.save(file := tmp_path / "x.npy", x := cl.ones(2))
    with raises(cl.StateError, "load a file"):
        cl.jit(lambda y: y + cl.load(file))(x)
    with raises(cl.StateError, "on the host"):
        engine.capture(lambda: cl.save(file, x + 1))
    with cl.Engine("cpu"):
        assert cl.load(file, engine=engine).engine is engine


def test_a_jit_function_may_reach_an_open_archive(engine, tmp_path):
    cl.savez(tmp_path / "state", first=cl.ones(2), second=cl.ones(2))
    for load in (cl.load, np.load):
        with load(tmp_path / "state.npz") as archive:
            scaled = cl.jit(lambda x, archive=archive: x * len(archive.files))
            assert [scaled(cl.full(1, n)).item() for n in (1, 2)] == [2, 4]


def test_text_files_pass_both_ways(engine, tmp_path):
    values, path = np.array([[0.1, 2], [3, 4]]), tmp_path / "table.csv"
    cl.savetxt(path, cl.asarray(values), delimiter=",")
    assert_same(cl.loadtxt(path, delimiter=","), values)
    assert_same(cl.genfromtxt(path, cl.float32, delimiter=","), values.astype(np.float32))
