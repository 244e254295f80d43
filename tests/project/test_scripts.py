"""The benchmark's plain scripts give NumPy's results, and its report notices when they do not."""

import numpy as np
import pytest

import cuelist as cl
from benchmarks.scripts import SCRIPTS
from benchmarks.scripts.report import faults, table
from benchmarks.scripts.script import TOLERANCE, Inputs, largest_error, on_host
from benchmarks.scripts.timing import Failure, Job, Timing, time_in_turns


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_gives_numpys_results(engine, name):
    run = SCRIPTS[name](Inputs(tiny=True))
    expected = on_host(run(np))
    results = on_host(run(cl))  # second, so that a script that changes its inputs is noticed
    assert [x.dtype for x in results] == [x.dtype for x in expected]
    assert largest_error(results, expected) < TOLERANCE


def timing(seconds=1.0, value=1.0, digest="a"):
    return Timing(seconds, [np.array([value])], digest)


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        (timing(value=1.01), "differs from the peer"),
        (timing(value=np.nan), "differs from the peer"),
        (timing(digest="b"), "other bits"),
        (Failure("its process died"), "its process died"),
    ],
)
def test_a_fault_is_reported(second, fault):
    good = {"script": [timing()] * 3}
    assert not faults(good, good)
    (found,) = faults({"script": [timing(), second, timing()]}, good)
    assert fault in found


def test_a_ratio_is_the_peers_time_over_ours():
    ours = {"a": [timing(0.5)] * 3, "b": [Failure("stopped", 8), Failure("raised"), timing(0.125)]}
    lines = table(ours, {name: [timing()] * 3 for name in ours}).splitlines()
    assert lines[-2] == "| Geometric mean | **0.50** | **2.00** | **4.00** |  |"
    assert lines[-1] == "| Worst | **0.12** | **2.00** | **2.00** |  |"


def test_a_job_that_raises_does_not_stop_the_next(tmp_path):
    jobs = [Job("no such script", "numpy"), Job("knapsack", "numpy")]
    failed, timed = dict(time_in_turns(jobs, 2, tmp_path, tiny=True, cap=60)).values()
    assert [run.reason for run in failed] == ["KeyError: 'no such script'"] * 2
    assert timed[0].digest == timed[1].digest
