"""Python state under `cl.jit`, in a capture and in a loop: it is followed, or refused by name."""

import contextvars
import dataclasses
import functools
import gc
import itertools
import logging
import random
import sys
import threading
import time
import types
import weakref
from collections import ChainMap, deque

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.python_state import reachable
from tests.support.checks import raises, run_script

LIBRARIES = {
    "np": np, "cl": cl, "functools": functools, "types": types, "dataclasses": dataclasses,
    "deque": deque, "ChainMap": ChainMap, "contextvars": contextvars, "threading": threading,
    "random": random, "itertools": itertools,
}  # fmt: skip


def program(source):
    """The globals of a script."""
    space = {"__name__": "script", **LIBRARIES}
    exec(source, space)
    return space


# A script, an expression in it that gives 2, and a statement after which it gives 3.
READS = {
    "dict item": ("c = {'lr': 2}", "c['lr']", "c['lr'] = 3"),
    "new dict item": ("c = {}", "c.get('lr', 2)", "c['lr'] = 3"),
    "list item": ("c = [cl.asarray(2)]", "c[0]", "c[0] = cl.asarray(3)"),
    "length": ("c = [0, 0]", "len(c)", "c.append(0)"),
    "set": ("c = {2}", "max(c)", "c.add(3)"),
    "deque": ("c = deque([2], 1)", "c[0]", "c.append(3)"),
    "deep": ("c = ({'a': [types.SimpleNamespace(v=2)]},)", "c[0]['a'][0].v", "c[0]['a'][0].v = 3"),
    "library mapping": ("d = {'v': 2}; c = ChainMap({}, d)", "c['v']", "d['v'] = 3"),
    "global": ("v = 2", "v", "v = 3"),
    "helpers": ("v = 2\ndef g(): return (lambda: v)()\ndef h(): return g()", "h()", "v = 3"),
    "redefined helper": ("def g(): return 2", "g()", "def g(): return 3"),
    "closure": (
        "def make(v):\n def put(n):\n  nonlocal v; v = n\n return lambda: v, put\ng, put = make(2)",
        "g()", "put(3)",
    ),
    "default": ("c = [2]\ndef g(a=c): return a[0]", "g()", "c[0] = 3"),
    "keyword default": ("c = [2]\ndef g(*, a=c): return a[0]", "g()", "c[0] = 3"),
    "function attribute": ("def g(): return getattr(g, 'v', 2)", "g()", "g.v = 3"),
    "partial": ("c = [2]; g = functools.partial(max, c)", "g()", "c[0] = 3"),
    "bound builtin": ("c = {0: 2}; g = c.get", "g(0)", "c[0] = 3"),
    "method": ("class A:\n def g(s): return s.v\na = A(); a.v = 2; g = a.g", "g()", "a.v = 3"),
    "slot": ("class A: __slots__ = ('v',)\na = A(); a.v = 2", "a.v", "a.v = 3"),
    "property": ("class A:\n p = property(lambda s: s._v)\na = A(); a._v = 2", "a.p", "a._v = 3"),
    "class attribute": ("class A: v = 2\nclass B(A): pass\nb = B()", "b.v", "A.v = 3"),
    "hidden class attribute": ("class A: v = 2\na = A()", "a.v", "a.v = 3"),
    "static method": ("v = 2\nclass A:\n g = staticmethod(lambda: v)", "A.g()", "v = 3"),
    "operator": ("v = 2\nclass A:\n def __call__(s): return v\na = A()", "a()", "v = 3"),
    "constructor": ("v = 2\nclass A:\n def __init__(s): s.w = v", "A().w", "v = 3"),
    "computed name": ("class A: pass\na = A(); a.w0 = 2", "getattr(a, 'w' + str(0))", "a.w0 = 3"),
    "globals()": ("v = 2", "globals()['v']", "v = 3"),
    "module": ("m = types.ModuleType('settings'); m.v = 2", "m.v", "m.v = 3"),
    "compiled helper": ("v = 2; g = cl.jit(lambda: v)", "g()", "v = 3"),
    "dispatch": ("v = 2; g = functools.singledispatch(lambda a: v)", "g(0)", "v = 3"),
    "array": ("a = np.full(1, 2)", "a", "a += 1"),
    "large array": ("a = np.full((400, 400), 2).T", "a[7, :1]", "a[7, 0] = 3"),
    "array in an object": ("c = types.SimpleNamespace(a=np.full(3, 2))", "c.a[2]", "c.a[2] = 3"),
    "context variable": ("c = contextvars.ContextVar('c', default=2)", "c.get()", "c.set(3)"),
    "thread's own": ("c = threading.local(); c.v = 2", "c.v", "c.v = 3"),
}  # fmt: skip


@pytest.mark.parametrize("case", READS)
def test_a_call_sees_what_changed_and_is_traced_only_then(case):
    source, expression, change = READS[case]
    with cl.Engine("cpu"):
        space = program(f"{source}\nf = cl.jit(lambda x: x * {expression})")
        function, x = space["f"], cl.ones(1)
        assert function(x).tolist() == [2]
        assert function.plan(x) is function.plan(x)
        exec(change, space)
        assert function(x).tolist() == [3]
        assert function.plan(x) is function.plan(x)


class Model:
    def __init__(self):
        self.layers, self.training, self.epoch, self.steps = [cl.full(2, 2)], True, 0, 0

    @cl.jit
    def apply(self, x):
        return x * self.layers[0] * (10 if self.training else 1)

    @cl.jit
    def count(self, x):
        self.steps += 1
        return x * self.steps


def test_a_flag_keeps_both_traces_and_what_is_not_read_causes_none(engine):
    model, x, plans = Model(), cl.ones(2), set()
    for model.epoch in range(20):
        model.training = model.epoch % 2 == 0
        assert model.apply(x).tolist() == [20 if model.training else 2] * 2
        plans.add(model.apply.plan(x))
    assert len(plans) == 2
    old, model.layers[0] = weakref.ref(model.layers[0]), cl.full(2, 3)
    assert model.apply(x).tolist() == [3, 3]
    assert old() is None


def test_other_items_equal_numbers_and_logging_cause_no_trace(engine, capsys):
    config, logger, x = {"lr": 0.5, "step": 0}, logging.getLogger("script"), cl.ones(1)

    @cl.jit
    def scale(x):
        print("traced")
        logger.warning("traced")
        zero = np.random.default_rng(0).integers(1) + np.random.RandomState(0).randint(1)
        return x * config["lr"] + int(zero)

    for config["step"] in range(12):
        config["lr"] = float("0.5")
        np.random.rand()
        assert scale(x).tolist() == [0.5]
    assert capsys.readouterr().out == "traced\n"


def test_a_schedule_is_followed_in_bounded_memory(engine):
    config, table, x = {"lr": 0.0}, np.ones(1000, np.float32), cl.ones(1000)
    step, used = cl.jit(lambda x: (x * table * config["lr"]).sum()), []
    with pytest.warns(RuntimeWarning, match=r"config\['lr'\]") as caught:
        for config["lr"] in np.arange(40.0).tolist():
            assert float(step(x)) == 1000 * config["lr"]
            used.append(engine.memory().in_use)
    assert len(caught) == 1 and max(used[20:]) <= max(used[:20])


def test_equal_arguments_share_a_trace_only_if_they_hold_the_same(engine):
    @dataclasses.dataclass(frozen=True)
    class Options:
        name: str
        gain: float = dataclasses.field(compare=False)

    scale, x = cl.jit(lambda x, options: x * options.gain), cl.ones(())
    assert [float(scale(x, Options("a", gain))) for gain in (2, 3)] == [2, 3]
    assert scale.plan(x, Options("a", 2)) is scale.plan(x, Options("a", 2))


def test_writes_of_python_values_take_effect_at_each_call(engine):
    model, x = Model(), cl.ones(())
    model.count.plan(x)
    assert [float(model.count(x)) for _ in range(3)] == [1, 2, 3]
    model.steps = 0
    assert (float(model.count(x)), model.steps) == (1, 1)
    pair, counts = [cl.zeros(()), cl.ones(())], np.zeros(1)

    @cl.jit
    def swap(x):
        pair.reverse()
        counts[0] += 1
        return pair[0] * x

    assert [float(swap(x)) for _ in range(3)] == [1, 0, 1] and counts[0] == 3


def test_a_write_happens_once_if_an_argument_is_also_an_outer_matrix(engine):
    w, calls = cl.ones(()), [0]

    @cl.jit
    def add(x):
        calls[0] += 1
        return x + w

    assert [float(add(w)) for _ in range(3)] == [2] * 3 and calls == [3]


def test_clocks_iterators_files_and_vast_state_are_read_at_each_call(engine, tmp_path, monkeypatch):
    x, numbers, path = cl.ones((), cl.int64), itertools.cycle([1, 2]), tmp_path / "gain"
    following = cl.jit(lambda x: x * next(numbers))
    assert [int(following(x)) for _ in range(5)] == [1, 2, 1, 2, 1]
    clock = cl.jit(lambda x: x * time.monotonic_ns())
    assert int(clock(x)) < int(clock(x)) and sys.getprofile() is None
    monkeypatch.setattr(reachable, "MAX_OBJECTS", 50)
    rows = [[1] for _ in range(100)]
    read, last = cl.jit(lambda x: x * int(path.read_text())), cl.jit(lambda x: x * rows[-1][0])
    for rows[-1][0] in (2, 3):
        path.write_text(str(rows[-1][0]))
        assert int(read(x)) == int(last(x)) == rows[-1][0]


def test_an_import_inside_the_function_is_followed(engine, monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
    function = program("@cl.jit\ndef f(x):\n from settings import gain\n return x * gain")["f"]
    for settings.gain in (2, 3):
        assert float(function(cl.ones(()))) == settings.gain


def under_jit(engine, function):
    cl.jit(function)()


def in_a_capture(engine, function):
    engine.submit(engine.capture(function), repeat=3)


def in_a_body(engine, function):
    cl.while_loop(
        lambda n: n < 3, lambda n: (function(), (n + 1,))[1], (cl.zeros(()),), max_steps=5
    )


def in_a_condition(engine, function):
    cl.while_loop(
        lambda n: (function(), n < 2)[1], lambda n: (n + 1,), (cl.zeros(()),), max_steps=5
    )


EVERYWHERE = pytest.mark.parametrize("run", [under_jit, in_a_capture, in_a_body, in_a_condition])
PLACES = {
    "w": "w = START",
    "c['w']": "c = {'w': START}",
    "c[0]": "c = [START]",
    "c.w": "c = types.SimpleNamespace(w=START)",
    "c.slot": "class A: __slots__ = ('slot',)\nc = A(); c.slot = START",
    "A.w": "class A: w = START",
}


@EVERYWHERE
def test_rebinding_is_refused_by_name_and_writing_in_place_works(engine, run):
    for (place, source), start in itertools.product(PLACES.items(), ["0", "cl.zeros(())"]):
        space = program(
            f"{source.replace('START', start)}\none = cl.ones(())\n"
            f"def rebind():\n global w; {place} = {place} + one\n"
            f"def in_place():\n global w; {place} += one"
        )
        before = eval(place, space)
        with raises(cl.StateError, f"`{place} += "):
            run(engine, space["rebind"])
        assert eval(place, space) is before
        if start != "0":
            run(engine, space["in_place"])
            assert float(before) == (1 if run is under_jit else 3)


@pytest.mark.parametrize("run", [in_a_capture, in_a_body])
@pytest.mark.parametrize(
    ("source", "body", "name"),
    [
        ("a, b = cl.zeros(1), cl.ones(1)", "global a, b; b[...] = a + 1; a, b = b, a", "rebinds a"),
        ("s = (cl.zeros(1),)", "global s; s = (s[0] + 1,)", "rebinds s"),
        ("h = None", "global h; h = cl.ones(1) if h is None else h + 1", "rebinds h"),
        ("c = [cl.zeros(1)]", "pass\ndef f(state=c): state[0] = state[0] + 1", "rebinds state[0]"),
        (
            "class A:\n def step(self, c): self.w = self.w + c\na = A(); a.w = cl.zeros(1)",
            "pass\nf = functools.partial(a.step, 1)",
            "rebinds self.w",
        ),
        ("i = iter([1, 2])", "cl.ones(1) * next(i)", "iterator i"),
        ("i = itertools.count()", "cl.ones(1) * next(i)", "iterator i"),
        ("i = (n for n in [1, 1, 1]); next(i)", "cl.ones(1) * next(i)", "iterator i"),
    ],
)
def test_other_state_that_a_replay_would_not_carry_on(engine, run, source, body, name):
    with raises(cl.StateError, name):
        run(engine, program(f"{source}\ndef f(): {body}")["f"])


def test_a_capture_may_name_results_fill_caches_and_change_numbers(engine):
    x, results, steps, cache = cl.ones(()), [], 0, None
    named = x

    def step():
        nonlocal named, steps, cache
        if cache is None:
            cache = x * 10
        steps += 1
        named = x + steps
        results.append(cache + x)

    plan = engine.capture(step)
    x[...] = 2
    engine.submit(plan, repeat=2)
    assert (float(named), float(results[0]), steps) == (3, 22, 1)


def test_a_loop_refuses_to_change_python_values(engine):
    for source, body in ("n = 0", "global n; n += 1"), ("n = np.zeros(1)", "n[0] += 1"):
        with raises(cl.StateError, "changes n", "loop's state"):
            in_a_body(engine, program(f"{source}\ndef f(): {body}")["f"])
    with raises(cl.StateError, "perf_counter"):
        in_a_condition(engine, lambda: time.perf_counter() > 0)


@EVERYWHERE
@pytest.mark.parametrize(
    ("source", "draw"),
    [
        ("", "np.random.rand()"),
        ("", "random.random()"),
        ("from numpy.random import normal as g", "g()"),
        ("from random import gauss as g", "g(0, 1)"),
        ("c = [np.random.default_rng(0)]", "c[0].normal()"),
        ("g = np.random.default_rng(0).normal", "g()"),
        ("g = np.random.RandomState(0)", "g.rand()"),
        ("g = random.Random(0)", "g.random()"),
        ("g = random.SystemRandom()", "g.random()"),
        ("", "np.random.default_rng().normal()"),
        ("", "np.random.RandomState().rand()"),
        ("", "random.Random().random()"),
    ],
)
def test_draws_on_the_host_are_refused(run, source, draw):
    with cl.Engine("cpu") as engine:
        with raises(cl.StateError, "cl.random"):
            run(engine, program(f"{source}\nf = lambda: cl.ones(1) * {draw}")["f"])
        assert float(cl.ones(()) + 1) == 2


def test_a_draw_that_a_library_makes_is_refused():
    run_script(
        """
        import cuelist as cl, email.generator, pytest
        draw = lambda: cl.ones(1) * len(email.generator._make_boundary())
        with cl.Engine("cpu") as engine, pytest.raises(cl.StateError, match="cl.random"):
            float(cl.ones(()))  # the engine's own thread is now running
            engine.capture(draw)
        """,
        "cpu",
    )


def test_what_another_thread_does_meanwhile_is_not_refused(engine):
    x = cl.ones(())
    began, ended = threading.Semaphore(0), threading.Semaphore(0)

    def other():
        nonlocal x
        began.acquire()
        random.random()
        x = cl.zeros((), engine=engine)
        ended.release()
        began.acquire()

    def step():
        result = x + 1
        began.release()
        ended.acquire()
        return result

    (thread := threading.Thread(target=other)).start()
    try:
        engine.submit(plan := engine.capture(step))
    finally:
        began.release(2)
        thread.join()
    assert float(plan.outputs) == 2


@pytest.mark.parametrize("is_inlined", [False, True])
def test_writes_to_arguments_that_the_caller_would_not_see(engine, is_inlined):
    def call(function, *arguments):
        compiled = functools.partial(cl.jit(function), *arguments)
        return engine.submit(engine.capture(compiled)) if is_inlined else compiled()

    def rebind(state):
        state["w"] = state["w"] + 1

    def bump(x, state):
        state["w"] += x

    state, array = {"w": cl.zeros(1)}, np.zeros(1, np.float32)
    with raises(cl.StateError, "state['w']"):
        call(rebind, state)
    with raises(cl.StateError, "log[0]"):
        call(lambda x, log: log.append(x + 1), cl.ones(1), [])
    with raises(cl.StateError, "state['w']", "cl.asarray"):
        call(bump, cl.ones(1), {"w": array})
    call(bump, array + 1, state)
    assert state["w"].tolist() == [1] and array.tolist() == [0]


def test_a_numpy_argument_is_refused_although_a_matrix_was_traced(engine):
    @cl.jit
    def bump(a):
        a += 1

    bump(a=cl.zeros(1))
    with raises(cl.StateError, "argument a"):
        bump(a=np.zeros(1, np.float32))


def test_the_walk_stays_out_of_libraries_and_keeps_nothing_alive(engine):
    logger, x = logging.getLogger("script"), cl.ones(1)
    walk = reachable.ReachableState(
        [("f", lambda: (np.linalg.norm(x), cl.sum(x), logger.info(sys.modules)))]
    )
    assert len(walk.variables) < 20 and not walk.unknown
    held = [cl.ones(1)]
    alive = weakref.ref(held[0])
    gc.disable()
    try:
        engine.capture(lambda: x + len(held))
        held.clear()
        assert alive() is None
    finally:
        gc.enable()
