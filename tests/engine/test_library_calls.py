"""How calls to a library are started and how long its plans live, on stand-ins for CUDA."""

import pytest

from tests.support.checks import run_script

pytest.importorskip("cuda.bindings")

# `log` notes what is queued. Work is complete unless `is_busy`, and each plan must still exist
# whenever work that uses it ends. Ordinary kernels are not even compiled.
PRELUDE = """
        import sys
        from collections import defaultdict
        from cuda.bindings import driver as cu
        from tests.support import fake_cufft as cufft, two_gpus
        _, calls = two_gpus.install()
        sys.modules.update(cufft.as_nvmath())
        import cuelist as cl
        from cuelist.engine.devices.cuda import compiler, library_plans, modules

        modules.stored_binary = lambda *_: compiler.KernelBinary(b"", b"")
        OK, log, queued, is_busy = two_gpus.SUCCESS, [], [], False
        captured, plans_of, endings = {}, defaultdict(list), []

        def queue(stream, job, handle):
            captured.get(stream, queued).append(handle)
            log.append("captured" if stream in captured else "library")

        def begin_capture(stream, mode):
            assert mode.name.endswith("RELAXED") and stream != engine._runtime.device.dlpack_stream
            captured[stream] = []
            return (OK,)

        def launch(config, *_):
            log.append("early kernel" if config.numAttrs else "kernel")
            return (OK,)

        def launch_graph(graph, stream):
            log.append("graph")
            queued.extend(plans_of[graph])
            return (OK,)

        def query(handle):
            if is_busy:
                return (cu.CUresult.CUDA_ERROR_NOT_READY,)
            assert set(queued) <= set(cufft.plans), "a plan was destroyed too early"
            queued.clear()
            return (OK,)

        def add_edges(graph, sources, targets, edges, count):
            log.append("early edge" if edges else "edge")
            return (OK,)

        cufft.queue, attribute = queue, cu.cuDeviceGetAttribute
        cu.cuDeviceGetAttribute = lambda k, d: (OK, 9) if "MAJOR" in k.name else attribute(k, d)
        cu.cuStreamBeginCapture, cu.cuGraphLaunch = begin_capture, launch_graph
        cu.cuStreamEndCapture = lambda s: (endings.pop() if endings else OK, captured.pop(s))
        cu.cuGraphAddChildGraphNode = lambda g, _, n, child: (OK, plans_of[g].extend(child) or 1)
        cu.cuGraphInstantiate = lambda graph, flags: (OK, graph)
        cu.cuGraphAddDependencies = cu.cuGraphAddDependencies_v2 = add_edges
        cu.cuLaunchKernelEx, cu.cuStreamQuery, cu.cuEventQuery = launch, query, query

        def show():
            print(", ".join(log))
            log.clear()

        def settle():
            for _ in range(3):  # releasing a graph is what frees its plans for the next round
                engine.wait(engine.submit())

        engine = cl.Engine("cuda")
        engine._runtime.device.goes_idle_soon = lambda: False
        x = cl.empty((4, 300), cl.complex64)
"""


def run(source):
    return run_script(PRELUDE + source, "cpu")


def test_no_kernel_starts_early_next_to_a_librarys():
    source = """
        def work():
            return cl.fft.irfft(cl.fft.ifft(x))

        for _ in range(9):
            log.clear()
            y = work()
            engine.submit()
            del y
            if _ in (0, 8):
                show()
    """
    direct, as_graph = run(source)
    assert direct == "kernel, library, kernel, early kernel, library"
    assert as_graph == "captured, edge, edge, early edge, captured, edge, graph"


def test_small_transforms_replay_without_events_until_their_plans_are_evicted():
    source = """
        cu.cuEventRecord = lambda *_: log.append("event") or (OK,)
        library_plans.MAX_PLANS, large = 1, cl.empty((4096, 4096), cl.complex64)
        for operand in x, large:
            plan = engine.capture(lambda: cl.fft.fft(operand))
            settle()
            log.clear()
            for _ in range(3):
                engine.submit(plan)
            show()
        for n in *[8] * 10, 9, 8:
            settle()
            log.clear()
            y = cl.fft.fft(x, n)
            engine.submit()
            del y
        show()
    """
    assert run(source) == ["graph, graph, graph", "graph, event, graph, event, graph", "library"]


def test_each_call_gets_its_own_addresses():
    source = """
        given, execute = [], cufft.xt_exec
        cufft.xt_exec = lambda plan, *words: given.append(words) or execute(plan, *words)

        def work(x):
            doubled = x * 2
            return doubled, cl.fft.fft(doubled[1:]), cl.fft.ifft(x[2], 10, norm="forward")

        compiled, other = cl.jit(work), cl.empty_like(x)
        for function, operand in (work, x), (compiled, x), (compiled, other):
            given.clear()
            results = function(operand)
            engine.submit()
            at, doubled, first, second = [m._view.buffer.address for m in (operand, *results)]
            print(given == [(doubled + 2400, first, -1), (at + 4800, second, 1)])
    """
    assert run(source) == ["True"] * 3


def test_plans_are_bounded_but_outlive_the_work_that_uses_them():
    source = """
        library_plans.MAX_PLANS = 2
        plan = engine.capture(lambda: cl.fft.fft(x))
        for n in range(2, 12):  # each of these becomes a cached graph
            for _ in range(10):
                y = cl.fft.fft(x, n)
                engine.submit()
                del y
        settle()
        print("graph" in log, len(cufft.plans))

        is_busy = True
        held = [cl.fft.fft(x, n) for n in range(2, 12)]
        engine._runtime.timeline._next_checkpoint = 0  # releases are then made as the work starts
        engine.submit(plan)
        plan.close()
        engine._runtime.timeline._retire()
        is_busy = False
        settle()
        print(len(cufft.plans))

        library_plans.MAX_PLANS, library_plans.MAX_TABLE_BYTES = 100, 1
        held = [cl.fft.fft(x, n) for n in (131, 137, 139, 149, 151, 157)]
        settle()
        print(len(cufft.plans))
        engine.close()
        print(len(cufft.plans))
    """
    assert run(source) == ["True 3", "2", "4", "0"]


def test_no_plan_is_destroyed_during_another_librarys_capture():
    source = """
        from cuelist.engine.devices import foreign_capture
        cl.fft.fft(x)
        with foreign_capture.announced():
            engine.close()
        print(len(cufft.plans))
        with cl.Engine("cuda"):
            cl.fft.fft(cl.empty(8, cl.complex64))
        print(len(cufft.plans))
    """
    assert run(source) == ["1", "0"]


def test_a_broken_capture_is_made_again():
    source = """
        endings.append(cu.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        engine.submit(engine.capture(lambda: cl.fft.fft(x)))
        show()
        print(len(queued))
    """
    assert run(source) == ["captured, captured, graph", "1"]


def test_starting_runs_no_python_that_ctrl_c_could_interrupt():
    source = """
        native = "".format  # like the real calls, it runs no Python
        cufft.set_stream = cufft.set_work_area = cufft.xt_exec = cu.cuLaunchKernelEx = native
        y = cl.fft.irfft(x)
        start, events = engine._runtime.pending.prepare().ready(1), []
        sys.setprofile(lambda frame, event, _: events.append(event))
        list(start)
        sys.setprofile(None)
        print("call" in events)
    """
    assert run(source) == ["False"]


def test_failures_are_our_errors():
    source = """
        def attempt(call):
            try:
                call()
            except cl.Error as error:
                print(type(error).__name__, error)

        def failing(status):
            def fail(*_):
                raise cufft.cuFFTError(status)
            return fail

        y = cl.fft.fft(x)
        for status in cufft.ALLOC_FAILED, 8:
            cufft.make_plan_many64 = failing(status)
            attempt(lambda: cl.fft.fft(x, 5))
        print(len(cufft.plans))
        cufft.xt_exec = failing(cufft.EXEC_FAILED)
        attempt(lambda: engine.capture(lambda: cl.fft.fft(x)))
        print(captured)
        attempt(engine.submit)
        attempt(y.numpy)
        engine.close()
    """
    too_little, refused, plans, capture, captures, start, read = run(source)
    assert too_little.startswith("OutOfMemoryError cuFFT") and plans == "1"
    assert refused.startswith("DeviceError cuFFT cannot plan a batch of 4 transforms of shape (5,)")
    assert capture == "DeviceError cuFFT failed: status 6." and captures == "{}"
    assert start == read and start.startswith("DeviceError cuFFT failed (status 6), so results")


def test_without_the_extra_the_error_names_it():
    source = """
        def missing():
            raise RuntimeError("libcufft.so was not found")

        cufft.create = missing
        for bindings in None, sys.modules["nvmath.bindings"]:
            sys.modules["nvmath.bindings"] = bindings
            try:
                cl.fft.fft(x)
            except cl.DeviceError as error:
                print('pip install "cuelist[fft]"' in str(error), "libcufft" in str(error))
    """
    assert run(source) == ["True False", "True True"]
