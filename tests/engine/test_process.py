"""First use, fork, Ctrl-C, faults and exit. Each needs a process of its own."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support.checks import run_script

FORK = """
    import os, warnings
    import cuelist as cl

    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on forking with threads

    def in_child(*functions):
        if os.fork() == 0:
            for function in functions:
                try:
                    print(function(), flush=True)
                except cl.StateError as error:
                    print("spawn" in str(error), flush=True)
            raise SystemExit
        assert os.wait()[1] == 0

    in_child(lambda: (cl.ones(1) + 1).item())
    x = cl.ones(1) + 2
    event = x.engine.submit()
    in_child(x.item, x.copy, event.wait, x.engine.close)
    print((x + 1).item())
"""

POOL = """
    import multiprocessing, warnings
    import cuelist as cl

    warnings.simplefilter("ignore")

    def total(x):
        return float((x @ x).sum()), cl.ones(1)

    def where():
        return cl.current_engine().device

    engine = cl.Engine(default_float=cl.float64)
    large, small = cl.ones((600, 600)), cl.ones((2, 2))
    plan = engine.capture(lambda: large @ large)
    for _ in range(3):
        engine.submit(plan, repeat=10)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            totals, (one, _) = zip(*pool.map_async(total, [small, small]).get(60))
            print(list(totals), one.dtype, pool.apply(where))
"""

UNWAITED = """
    import sys
    import cuelist as cl

    sys.stderr = sys.stdout
    picked = cl.ones(3)[cl.asarray([7])]
    picked.engine.submit()
"""

INTERRUPT = """
    import os, signal, threading, time
    import cuelist as cl
    from tests.support.checks import count_slowly

    def interrupt():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    engine, counter, sent, delays = cl.Engine(), cl.asarray(0, cl.int32), [], []
    count_slowly(counter, 1.0)
    event = engine.submit()
    for wait in (event.wait, engine.wait, counter.item):
        try:
            threading.Timer(0.03, interrupt).start()
            wait()
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - sent[-1])
    print(len(delays), sorted(delays)[1] < 0.1, event.is_complete())
    engine.wait(event)
    print(counter.item())
"""

FIRST_ACTION_AND_EXIT = """
    import atexit

    @atexit.register
    def after_cuelist_has_stopped():
        try:
            counter.item()
        except cl.StateError as error:
            print("exiting" in str(error))
        engine.close()

    import numpy as np
    import cuelist as cl
    from tests.support.checks import count_slowly

    engine = cl.current_engine()
    try:
        engine.capture(lambda: float(cl.ones(()) + 1))
    except cl.StateError:
        plan = engine.capture(lambda: cl.ones(()) + 1)
    engine.submit(plan)
    print(plan.outputs.item(), cl.current_engine() is engine)

    with cl.Engine():
        export_of_a_closed_engine = cl.ones(4).__dlpack__()
    export = plan.outputs.__dlpack__()
    consumer = np.from_dlpack(plan.outputs, device="cpu")
    counter = cl.asarray(0, cl.int32)
    engine.submit(engine.capture(lambda: count_slowly(counter, 0.05)), repeat=10)
    never_submitted = counter + 1
"""

FAULT = """
    import cuelist as cl

    engine, x = cl.Engine(), cl.asarray([1.0])
    cl.Kernel("__global__ void fault(float* x) { __trap(); }", "fault")(1, 1, x)
    for call in (x.numpy, engine.wait, engine.submit, x.copy, lambda: cl.asarray([1]), cl.Engine):
        try:
            call()
        except cl.DeviceError as error:
            print(error.code, " ".join(str(error).split()))
    engine.close()
"""


def test_a_fork_works_after_import_and_refuses_what_it_inherits(device):
    assert run_script(FORK, device) == ["2.0", "True", "True", "True", "None", "4.0"]


def test_a_pool_by_fork_works_while_the_parent_computes(device):
    assert run_script(POOL, device) == ["[8.0, 8.0] float64 cpu"] * 3


def test_an_error_that_nothing_waited_for_is_printed_at_exit(device):
    *_, heading, error = run_script(UNWAITED, device)
    assert "nothing waited" in heading and "OutOfRangeError: Index 7" in error


@pytest.mark.parametrize(("ending", "value"), [("pass", 3), ("raise SystemExit", 3), ("1 / 0", 1)])
def test_pending_writes_reach_a_mapped_file_unless_the_script_fails(tmp_path, ending, value):
    np.ones(4).tofile(path := tmp_path / "values")
    source = f"import numpy, cuelist; x = cuelist.from_dlpack(numpy.memmap({str(path)!r}, float))"
    command = [sys.executable, "-c", f"{source}; x *= 3; {ending}"]
    environment = {**os.environ, "CUELIST_DEVICE": "cpu"}
    subprocess.run(command, env=environment, capture_output=True, check=value == 3, timeout=120)
    assert np.fromfile(path).tolist() == [value] * 4


def test_ctrl_c_ends_a_wait_at_once_and_the_work_runs_once(device):
    assert run_script(INTERRUPT, device) == ["3 True False", "1"]


def test_a_failed_first_capture_and_a_quiet_exit_with_work_and_exports(device):
    assert run_script(FIRST_ACTION_AND_EXIT, device) == ["2.0 True", "True"]


@pytest.mark.gpu
def test_after_a_fault_every_call_names_it_and_says_to_restart():
    messages = run_script(FAULT, "cuda")
    assert len(messages) == 6 and len(set(messages)) == 1
    assert messages[0].startswith("INTERNAL") and "restart" in messages[0].lower()


def test_importing_loads_no_cuda_binding():
    source = "import sys, cuelist; print([name for name in sys.modules if name.startswith('cuda')])"
    assert run_script(source, "auto") == ["[]"]
