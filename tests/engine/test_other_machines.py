"""What differs on machines that the tests do not run on."""

import pytest

import cuelist as cl
from cuelist.engine.ir.target import Target
from tests.support.checks import run_script
from tests.support.offline import A100, RTX_5090, T4, launches_for


def test_with_two_gpus_each_call_switches_to_its_own_and_back():
    pytest.importorskip("cuda.bindings")
    source = """
        import numpy as np
        from tests.support import two_gpus
        driver, calls = two_gpus.install()
        import cuelist as cl

        class Tensor:
            def __dlpack_device__(self):
                return 2, 1

            def __dlpack__(self, **options):
                calls.append(("import", driver.current))
                return x.__dlpack__(**options)

        driver.current = 100
        for line in '''engine = cl.Engine("cuda:1"); x = cl.asarray(np.ones(9))
            plan = engine.capture(lambda: x[x.argmax()] * 2)
            engine.wait(engine.submit(plan)); engine.submit(plan).is_complete(); engine.wait()
            engine.submit(plan, timed=True).elapsed_ms; plan.profile(); (x + 1).numpy()
            engine.submit(plan, stream=7); cl.jit(cl.exp)(x)
            x.__dlpack__(stream=7); cl.from_dlpack(Tensor())
            cl.Kernel("__global__ void f() {}", "f")(1, 1); engine.submit()
            plan.close(); engine.close()'''.splitlines():
            for statement in line.split(";"):
                exec(statement.strip())
                assert driver.current == 100, statement
        assert [name for name, context in calls if context != 101] == []
        print(len(calls) > 50)
    """
    assert run_script(source, "cpu") == ["True"]


def test_the_cpu_device_needs_nothing_of_posix():
    source = """
        import numpy, os, sys
        for name in "fork register_at_fork sysconf getuid uname sched_getaffinity".split():
            delattr(os, name)
        sys.modules |= dict.fromkeys(["cuda", "fcntl", "resource", "termios"])
        import cuelist as cl
        x = cl.randn((4, 4))
        print(cl.linalg.solve(x, x).round(2).trace().item(), cl.current_engine().device)
    """
    assert run_script(source, "auto") == ["4.0 cpu"]


@pytest.mark.parametrize(
    ("target", "dtype", "route"),
    [
        *[
            (t, cl.float32, "fma")
            for t in (Target(86, 82, 99 << 10), Target(89, 128, 99 << 10), RTX_5090)
        ],
        (A100, cl.float32, "mma-x6"),
        (RTX_5090, cl.bfloat16, "mma-bf16"),
        (T4, cl.float16, "mma-f16"),
    ],
)
def test_each_kind_of_gpu_takes_the_route_that_its_datasheet_favours(target, dtype, route):
    launches = launches_for(target, cl.matmul_nt, *[((4096, 4096), dtype)] * 2)
    assert launches[-1].route == route


def test_a_host_without_room_for_a_copy_says_so():
    pytest.importorskip("resource")
    source = """
        import re, resource, cuelist as cl
        x = cl.empty(10**8)
        x[:1].numpy()
        size = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_AS, (size + 10**8,) * 2)
        try:
            x.numpy()
        except cl.OutOfMemoryError:
            print(cl.ones(1).tolist())
    """
    assert run_script(source, "cpu") == ["[1.0]"]


def test_every_interrupt_arrives_and_leaks_nothing(device):
    source = """
        import gc, random, signal, cuelist as cl
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, engine = cl.ones(9), cl.current_engine()
        for _ in range(99):
            float((x + 1).sum())
        before, chooser = engine.memory().in_use, random.Random(0)
        for _ in range(1000):
            try:
                signal.setitimer(signal.ITIMER_REAL, chooser.uniform(1e-5, 1e-3))
                for _ in range(10**4):
                    float((x + 1).sum())
                raise SystemExit("An interrupt was lost.")
            except KeyboardInterrupt:
                pass
        float(x.sum()), gc.collect()
        print(engine.memory().in_use - before)
    """
    assert run_script(source, device) == ["0"]


@pytest.mark.slow
def test_the_caches_hold_no_large_plan(engine):
    x = cl.ones(4)
    engine.capture(lambda: [cl.rand(4) * x for _ in range(2500)]).close()
    programs = engine._runtime.programs
    assert not programs._programs and not programs._linked
