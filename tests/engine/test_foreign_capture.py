"""Which driver calls are made while another library captures a graph, on a stand-in driver."""

import pytest

from tests.support.checks import run_script

pytest.importorskip("cuda.bindings")

# Its stream 7 is being captured while `capturing` is, and its PyTorch says so if `tells` too.
PRELUDE = """
        import sys, types
        from cuda.bindings import driver as cu
        from tests.support import two_gpus
        _, calls = two_gpus.install()
        import cuelist as cl

        capturing, tells = False, True
        cu.cuStreamIsCapturing = lambda s: (two_gpus.SUCCESS, capturing and int(s) == 7)
        cu.cuStreamGetCaptureInfo = lambda s: (two_gpus.SUCCESS, 1, 1, 1, [], [], 0)
        sys.modules["torch"] = types.ModuleType("torch")
        sys.modules["torch"].cuda = types.SimpleNamespace(
            is_initialized=lambda: True, is_current_stream_capturing=lambda: capturing and tells
        )

        def made(*prefixes):
            return sorted({name for name, _ in calls if name.startswith(prefixes)})

        engine, x = cl.Engine("cuda"), cl.zeros(4)
        plan = engine.capture(lambda: x + 1)
"""


def test_a_dropped_export_is_kept_until_the_capture_has_ended():
    source = """
        for tells, action in (False, lambda: engine.submit(plan, stream=7)), (True, engine.wait):
            in_use = engine.memory().in_use
            cl.ones(1000).__dlpack__(stream=5)
            capturing = True
            calls.clear()
            action()
            print(made("cuCtxRecordEvent", "cuCtxSync"), engine.memory().in_use > in_use)
            capturing = False
            engine.wait()
            print(made("cuCtxRecordEvent", "cuCtxSync"), engine.memory().in_use > in_use)
    """
    assert run_script(PRELUDE + source, "cpu") == ["[] True", "['cuCtxRecordEvent'] False"] * 2


def test_a_captured_stream_is_never_made_to_wait_for_ours():
    source = """
        capturing = True
        x.__dlpack__(stream=7)
        engine.close()
        print(made("cuStreamWaitEvent", "cuCtxRecordEvent"))
    """
    assert run_script(PRELUDE + source, "cpu") == ["[]"]


def test_a_first_build_and_every_wait_are_harmless_to_a_capture():
    source = """
        from cuelist.engine.devices.cuda import modules

        modes, harmful = ["global"], set()

        def exchange(mode):
            modes.append(mode)
            return two_gpus.SUCCESS, modes.pop(0)

        def noting(name, call):
            def noted(*arguments):
                if modes == ["global"] or name.startswith("cuCtx"):
                    harmful.add(name)
                return call(*arguments)

            return noted

        cl.ones(9).__dlpack__(stream=5)
        cu.cuThreadExchangeStreamCaptureMode = exchange
        for name in '''cuMemAlloc cuMemFree cuMemHostAlloc cuMemFreeHost cuModuleLoadData
            cuModuleUnload cuStreamQuery cuEventQuery cuStreamSynchronize cuEventElapsedTime
            cuGraphInstantiate cuGraphDestroy cuGraphExecDestroy cuCtxSynchronize
            cuCtxRecordEvent'''.split():
            setattr(cu, name, noting(name, getattr(cu, name)))
        capturing, modules.UNLOAD_BATCH = True, 0
        with cl.Engine("cuda") as other:
            y = cl.asarray([1.0, 2.0])
            first = other.capture(lambda: y[y.argmax()] * 2)
            other.submit(first, stream=7)
            other.submit(first, timed=True).elapsed_ms
            other.submit(first, repeat=1000)
            cl.ones(1 << 16).numpy(), y.numpy()
            try:
                cl.from_dlpack(x, engine=other)
            except cl.StateError as error:
                print(error)
            first.close()
            other.wait()
        engine.wait()
        engine.close()
        print(sorted(harmful), modes)
    """
    refusal, outcome = run_script(PRELUDE + source, "cpu")
    assert "before the capture" in refusal and outcome == "[] ['global']"
