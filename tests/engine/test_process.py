"""First use, fork, Ctrl-C, faults and exit. Each needs a process of its own."""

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
    in_child(x.item, x.copy, event.wait, lambda: cl.ones(1), x.engine.close)
    print((x + 1).item())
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


def test_a_fork_works_after_import_and_is_refused_after_use(device):
    assert run_script(FORK, device) == ["2.0", "True", "True", "True", "True", "None", "4.0"]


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
