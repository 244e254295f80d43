"""Random programs as Python source, which runs once on an engine and once on plain NumPy.

All values are small integers, so results must be equal whatever the order of a sum.
"""

import random
from collections import defaultdict
from contextlib import suppress
from functools import partial
from math import prod
from textwrap import indent
from types import SimpleNamespace

import numpy as np

import cuelist as cl
from tests.support import numpy_oracle as oracle

FLOATS = ["float32"] * 5 + ["float64", "float64", "float16", "bfloat16"]
TYPES = [*FLOATS, "int32", "int64", "uint8", "bool"]
SIZES = [1, 2, 3, 3, 4, 4, 5, 8, 8, 16, 33]
UNARY = ["negative", "abs", "relu", "sign", "square"]
BINARY = ["add", "add", "subtract", "subtract", "multiply", "maximum", "minimum", "less", "equal"]
BUMP = cl.Kernel(
    """extern "C" __global__ void bump(float* x, int count) {
        for (int i = threadIdx.x; i < count; i += blockDim.x) x[i] += 1;
    }""",
    "bump",
    reference=lambda x, count: np.add(x, 1, out=x),
)


def check_program(engine, number, length=4):
    """Runs program `number`, of `length` statements, and raises if it differs from NumPy."""
    source, expected = generate(number, length)
    try:
        found = run(source, _engine_names(engine))
        for (name, got), (_, wanted) in zip(found, expected, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg=name, strict=True)
    except Exception as error:
        error.add_note(f"Program {number} of length {length}:\n{source}")
        raise


def generate(number, length):
    """The source of a program, and all that it observes when NumPy runs it."""
    chooser = random.Random(f"{number} {length}")
    while True:
        source = Writer(chooser).program(length)
        with suppress(oracle.Rejected):  # values can outgrow their type in a loop or a replay
            return source, run(source, oracle.names())


def run(source, names):
    observed = []

    def observe(**matrices):
        observed.extend((name, np.array(matrix)) for name, matrix in matrices.items())

    exec(source, {**names, "integers": integers, "observe": observe})
    return observed


def integers(seed, shape, dtype, low=-3, high=4):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def _engine_names(engine):
    bound = {name: partial(getattr(cl, name), engine=engine) for name in ("asarray", "full")}
    return {"cl": SimpleNamespace(**vars(cl) | bound), "engine": engine, "bump": BUMP}


class Writer:
    """Writes one program. It runs each line on NumPy, to know the shapes and types so far."""

    def __init__(self, chooser):
        self.chooser, self.pick = chooser, chooser.choice
        # With few sizes and one main type, operands match often, and so there is much to fuse.
        self.sizes = chooser.choices(SIZES, k=self.pick([1, 2, 2, 3]))
        self.float = self.pick(FLOATS)
        # Each program favours some forms and lacks others, which packs rare cases together.
        self.taste = defaultdict(lambda: self.pick([0.02, 1, 1, 3]))
        self.shape = self.any_shape()
        self.values = {**oracle.names(), "integers": integers, "observe": dict}
        self.lines, self.names, self.plans = [], [], []
        self.depth = self.name_count = self.first_local = 0

    def program(self, length):
        for shape in (self.shape, (max(self.sizes) + 2,) * 2, self.any_shape(), ()):
            self.define(self.input(shape))
        self.statements(length)
        self.observe(self.names)
        return "\n".join(self.lines)

    def statements(self, count):
        weights = {self.compute: 10, self.update: 10, self.assign: 4, self.scatter: 3}
        weights |= {self.name_view: 3, self.drop: 5, self.products: 3, self.own_kernel: 1}
        weights |= {self.scalar: 3, self.reduce_repeatedly: 4, self.write_anywhere: 3}
        if self.depth < 2:
            weights[self.loop] = 1.5
        if self.depth == 0:
            weights |= {self.capture: 3, self.submit: 1, self.replay: 4 * bool(self.plans)}
        while count:
            if self.chance(0.25):
                self.shape = self.pick([self.any_shape(), self.values[self.recent()].shape])
            with suppress(oracle.Rejected):
                self.favoured(weights)()
                count -= 1

    # Statements

    def compute(self):
        self.define(self.expression(self.pick([self.shape] * 3 + [(), self.any_shape()]), 2))

    def update(self):
        shape = self.pick([self.shape] * 4 + [()])
        target, value = self.view(shape), self.operand(shape, 1)
        if self.chance(0.6):
            self.emit(f"{target}[...] {self.pick('++--*')}= {value}")
        else:
            self.emit(f"cl.{self.pick(BINARY)}({self.expression(shape, 1)}, {value}, out={target})")

    def assign(self):
        self.emit(f"{self.view(self.shape)}[...] = {self.operand(self.shape, 2)}")

    def scatter(self):
        split = self.chooser.randint(0, min(len(self.shape), 2))
        rows = self.pick(self.sizes)
        table = f"{self.view((rows, *self.shape[split:]))}[{self.index(self.shape[:split], rows)}]"
        self.emit(f"{table} {self.pick(['=', '=', '+='])} {self.operand(self.shape, 1)}")

    def write_anywhere(self):
        """Through a mask, or through an index for each of two axes."""
        if self.chance(0.3):
            self.emit(f"{self.view(self.shape)}[{self.expression(self.shape, 1)} > 0] = 2")
            return
        extents = tuple(self.chooser.choices(self.sizes, k=2))
        table, index = self.view(extents), _tuple(self.index(self.shape, n) for n in extents)
        values = self.typed(self.shape, 1, eval(table, self.values).dtype.name)
        self.emit(
            self.pick([f"{table}[{index}] = {values}", f"cl.add_at({table}, {index}, {values})"])
        )

    def scalar(self):
        """A 0-d value from single elements, which a kernel may compute again at each point."""
        value = f"cl.{self.pick(BINARY)}({self.view(())}, {self.operand((), 0)})"
        if self.chance(0.5):
            self.emit(f"{self.view(self.shape)}[...] += {value}")
        else:
            self.define(self.pick([value, f"{self.view(self.shape)} * {value}"]))

    def reduce_repeatedly(self):
        """As in a softmax or a norm: each step is broadcast back over what the next reduces."""
        oracle.require(self.shape)
        axes = self.axes(self.shape)
        steps = [f"(v := {self.typed(self.shape, 1, self.float)})"]
        for _ in range(self.pick([1, 2, 2, 3])):
            axes = axes if self.chance(0.8) else self.axes(self.shape)
            term = self.pick(["v", "v", "v * v", f"v * {self.operand(self.shape, 0)}"])
            total = self.reduced(term, axes, keepdims=True)
            steps.append(f"(v := cl.{self.pick(BINARY[:7])}(v, {total}))")
        result = f"{_tuple(steps)}[-1]"
        if self.chance(0.3):
            self.emit(f"{self.view(self.shape)}[...] = {result}")
        else:
            self.define(self.pick([result, self.reduced(result, self.axes(self.shape))]))
        self.emit("del v")

    def name_view(self):
        self.define(self.view(self.shape))

    def drop(self):
        oracle.require(len(self.names) > self.first_local + 1)
        name = self.pick(self.names[self.first_local :][-4:])
        self.emit(f"del {name}")
        self.names.remove(name)

    def products(self):
        """Products of one form, which may share a launch unless one needs another."""
        form = self.pick(["{}", "cl.relu({})", "{} + 1", "out"])
        rows, columns, inner = self.chooser.choices(self.sizes, k=3)
        for _ in range(self.pick([1, 2, 3])):
            a, b = (self.typed((size, inner), 0, self.float) for size in (rows, columns))
            if form == "out":
                self.emit(f"cl.matmul_nt({a}, {b}, out={self.view((rows, columns))})")
            else:
                self.define(form.format(f"cl.matmul_nt({a}, {b})"))

    def own_kernel(self):
        self.emit(f"bump(1, 32, {self.view(self.shape)}, {prod(self.shape)})")

    def submit(self):
        if self.chance(0.5):
            self.emit("engine.submit()")
        else:
            self.observe([self.recent()])

    def loop(self):
        starts = [self.recent() for _ in range(self.pick([1, 2, 3]))]
        state = {self.new_name(): self.values[name].copy() for name in starts}
        first = next(iter(state))
        test = self.pick([f"cl.max({first}) < 9", f"cl.any({first})", f"cl.sum({first}) > -99"])

        def results():
            return [self.typed(x.shape, self.pick([0, 1]), x.dtype.name) for x in state.values()]

        body = self.function(state, self.pick([0, 1, 2, 3]), results)
        finals, steps = [self.new_name() for _ in starts], self.new_name()
        self.emit(
            f"{body}\n{_tuple(finals)}, {steps} = cl.while_loop(lambda {', '.join(state)}: {test}, "
            f"function, {_tuple(starts)}, max_steps={self.pick([0, 1, 2, 3, 3])})\ndel function"
        )
        self.add_names(*finals, steps)

    def capture(self):
        def results():
            return [self.expression(self.shape, 1), self.recent()]

        body = self.function({}, self.pick([1, 2, 3, 6]), results)
        plan, outputs = self.new_name("plan"), [self.new_name() for _ in range(2)]
        self.emit(
            f"{body}\n{plan} = engine.capture(function)\ndel function\nengine.submit({plan})\n"
            f"{_tuple(outputs)} = {plan}.outputs"
        )
        self.add_names(*outputs)
        self.plans.append(plan)
        for _ in range(self.pick([0, 1, 2])):
            self.replay()

    def replay(self):
        name = self.pick(self.names)
        self.emit(f"{name}[...] = {self.data(self.values[name].shape, self.values[name].dtype)}")
        self.emit(f"engine.submit({self.pick(self.plans)}, repeat={self.pick([1, 1, 2, 3])})")

    def function(self, parameters, length, results):
        """Outer matrices are default arguments, so that the program may drop their names."""
        outer = self.lines, self.names, self.values, self.first_local
        header = ", ".join([*parameters, *(f"{name}={name}" for name in self.names)])
        self.lines, self.names = [], [*self.names, *parameters]
        self.values = self.values | parameters
        self.first_local, self.depth = len(self.names), self.depth + 1
        try:
            self.statements(length)
            if not parameters:
                self.emit(f"{self.recent()}.copy()")  # a capture must record something
            body = "\n".join([*self.lines, f"return {_tuple(results())}"])
        finally:
            self.lines, self.names, self.values, self.first_local = outer
            self.depth -= 1
        return f"def function({header}):\n{indent(body, '    ')}"

    # Expressions

    def expression(self, shape, depth):
        if depth == 0 or self.chance(0.2):
            with suppress(oracle.Rejected):
                return self.view(shape)
            return self.input(shape)
        weights = {self.element_wise: 12, self.product: 3, self.reduction: 3, self.gather: 2}
        weights |= {self.rows: 1.5, self.join: 1, self.pairs: 1.5, self.ordered: 2, self.found: 1}
        return self.favoured(weights)(shape, depth - 1)

    def element_wise(self, shape, depth):
        x, y = self.expression(shape, depth), self.operand(shape, depth)
        if self.chance(0.65):
            return f"cl.{self.pick(BINARY)}({', '.join(self.chooser.sample([x, y], 2))})"
        others = [f"cl.{self.pick(UNARY)}({x})", f"{x}.astype('{self.pick(TYPES)}')", f"({x} % 3)"]
        return self.pick([*others, f"cl.where({x} > 0, {y}, {self.expression(shape, 0)})"])

    def product(self, shape, depth):
        inner = self.pick(self.sizes)
        a = self.typed((*shape[:-1], inner), depth, self.float)
        if shape and self.chance(0.5):
            weight, bias = (self.typed(s, 0, self.float) for s in ((shape[-1], inner), shape[-1:]))
            return f"cl.linear({a}, {weight}, {bias}, activation={self.pick(['relu', None])!r})"
        return f"({a} @ {self.typed((*shape[:-2], inner, *shape[-1:]), 0, self.float)})"

    def reduction(self, shape, depth):
        kind = self.pick(["sum", "sum", "sum", "max", "min", "argmax", "argmin", "any", "all"])
        if not shape:
            return f"cl.{kind}({self.expression(self.shape, depth)})"
        axis = self.chooser.randint(0, len(shape))
        wider = (*shape[:axis], self.pick(self.sizes), *shape[axis:])
        return f"cl.{kind}({self.expression(wider, depth)}, axis={axis})"

    def pairs(self, shape, depth):
        """A reduction within a reduction, over all pairs of two sets of points."""
        oracle.require(len(shape) == 1)
        others, width = self.chooser.choices(self.sizes, k=2)
        a, b = (self.typed((count, width), depth, self.float) for count in (*shape, others))
        gaps = f"({a}[:, None] - {b})"
        return self.reduced(self.reduced(self.pick([gaps, f"cl.abs({gaps})"]), (2,)), (1,))

    def reduced(self, term, axes, keepdims=False):
        kind = self.pick(["sum", "sum", "max", "min", *["argmax"] * (len(axes) == 1)])
        axis = axes[0] if len(axes) == 1 else axes
        return f"cl.{kind}({term}, axis={axis}, keepdims={keepdims})"

    def gather(self, shape, depth):
        axis, stop = sorted(self.chooser.randint(0, len(shape)) for _ in range(2))
        rows = self.pick(self.sizes)
        table = self.expression((*shape[:axis], rows, *shape[stop:]), depth)
        return f"cl.take({table}, {self.index(shape[axis:stop], rows)}, {axis})"

    def ordered(self, shape, depth):
        oracle.require(shape and all(shape))
        axis = self.chooser.randrange(len(shape))
        if self.chance(0.75):
            name = self.pick(["cumsum", "sort", "argsort"])
            return f"cl.{name}({self.expression(shape, depth)}, {axis})"
        longer = (*shape[:axis], max(shape[axis], self.pick(self.sizes)), *shape[axis + 1 :])
        return (
            f"cl.topk({self.expression(longer, depth)}, {shape[axis]}, {axis})[{self.pick('01')}]"
        )

    def found(self, shape, depth):
        extents = tuple(self.chooser.choices(self.sizes, k=2))
        table = self.expression(extents, depth)
        if len(shape) == 1 and self.chance(0.4):
            return f"cl.nonzero({table}, size={shape[0]})[{self.pick('01')}]"
        if self.chance(0.4):
            return f"cl.searchsorted(cl.sort({table}[0], 0), {self.expression(shape, depth)})"
        return f"{table}[{_tuple(self.index(shape, n) for n in extents)}]"

    def rows(self, shape, depth):
        """Rounding gives integers again. The oracle rejects values near a tie."""
        oracle.require(shape)
        dtype = self.pick(["float32", "float32", "float64"])
        x, w, b = (self.typed(s, d, dtype) for s, d in ((shape, depth), *[(shape[-1:], 0)] * 2))
        forms = [f"softmax({x}, {self.pick([-1, -1, 0])})", f"layer_norm({x}, {w}, {b}, 1.0)"]
        return f"cl.round(cl.{self.pick([*forms, f'rms_norm({x}, {w}, 1.0)'])} * 8)"

    def join(self, shape, depth):
        if not shape or self.chance(0.3):
            return f"cl.full({shape}, {self.pick([0, 1, 2])}, '{self.float}')"
        axis = self.chooser.randrange(len(shape))
        cut = self.chooser.randint(0, shape[axis])
        shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in (cut, shape[axis] - cut)]
        return f"cl.concat({_tuple(self.typed(s, depth, self.float) for s in shapes)}, {axis})"

    def operand(self, shape, depth):
        """A number, or anything that broadcasts to `shape`."""
        if self.chance(0.2):
            return self.pick(["1", "2", "3", "-1.0", "2.0"])
        ones = tuple(self.pick([1, size]) for size in shape)
        return self.expression(self.pick([shape, shape, shape, (), (), shape[1:], ones]), depth)

    def index(self, shape, extent):
        if self.chance(0.5):
            return f"({self.typed(shape, self.pick([0, 1]), 'int64')} % {extent})"
        return f"cl.asarray({self.data(shape, self.pick(['int32', 'int64']), -extent, extent)})"

    def typed(self, shape, depth, dtype):
        text = self.expression(shape, depth)
        return text if eval(text, self.values).dtype == dtype else f"{text}.astype('{dtype}')"

    def input(self, shape):
        return f"cl.asarray({self.data(shape, self.pick([self.float] * 2 + [self.pick(TYPES)]))})"

    def data(self, shape, dtype, *bounds):
        bounds = bounds or (0, 4) * (dtype == "uint8")
        return f"integers{(self.chooser.randrange(1000), shape, str(dtype), *bounds)}"

    def view(self, shape):
        """Some matrix that has a name, or a part of one, with this shape."""
        for _ in range(8):
            name = self.recent()
            array = self.values[name]
            if array.shape == shape and self.chance(0.7):
                return name
            with suppress(oracle.Rejected):
                if self.chance(0.15):
                    part = self.run_of(prod(shape), array.size)
                    return f"{name}.reshape(-1)[{part}].reshape({shape})"
                if array.ndim > 1 and self.chance(0.3):
                    return f"{name}.T[{self.window(shape, array.shape[::-1])}]"
                return f"{name}[{self.window(shape, array.shape)}]"
        raise oracle.Rejected

    def window(self, shape, extents):
        sizes = [size for size in shape if size != 1]
        oracle.require(len(sizes) <= len(extents) and 0 not in extents)
        axes = sorted(self.chooser.sample(range(len(extents)), len(sizes)))
        items = [str(self.chooser.randrange(extent)) for extent in extents]
        for axis, size in zip(axes, sizes, strict=True):
            items[axis] = self.run_of(size, extents[axis])
        picked = ", ".join([*items, "..."])
        return picked if 1 not in shape else f"{picked}][{_new_axes(shape)}"

    def run_of(self, size, extent):
        """A slice that takes `size` of `extent` elements."""
        oracle.require(size <= extent)
        step = self.pick([1, 1, 2]) if 0 < 2 * size - 1 <= extent else 1
        span = (size - 1) * step + 1
        start = self.chooser.randint(0, extent - span)
        if size and self.chance(0.25):
            return f"{start + span - 1}:{start - 1 if start else ''}:{-step}"
        return f"{start}:{start + span}:{step}"

    # Choices and output

    def any_shape(self):
        shape = tuple(self.chooser.choices(self.sizes, k=self.pick([1, 1, 2, 2, 2, 3])))
        return shape if prod(shape) <= 2048 else shape[1:]

    def axes(self, shape):
        count = min(len(shape), self.pick([1, 1, 2, 3]))
        return tuple(sorted(self.chooser.sample(range(len(shape)), count)))

    def favoured(self, weights):
        scaled = [weight * self.taste[form.__name__] for form, weight in weights.items()]
        return self.chooser.choices(list(weights), scaled)[0]

    def recent(self):
        return self.pick(self.names[-3:] if self.chance(0.6) else self.names)

    def chance(self, probability):
        return self.chooser.random() < probability

    def new_name(self, stem="x"):
        self.name_count += 1
        return f"{stem}{self.name_count}"

    def define(self, expression):
        name = self.new_name()
        self.emit(f"{name} = {expression}")
        self.add_names(name)

    def add_names(self, *names):
        """A scalar becomes an array, so that later statements can write through views of it."""
        for name in names:
            if not self.values[name].shape:
                self.emit(f"{name} = cl.asarray({name}, copy=False)")
        self.names += names

    def observe(self, names):
        self.emit(f"observe({', '.join(f'{name}={name}' for name in names)})")

    def emit(self, line):
        exec(line, self.values)
        self.lines.append(line)


def _tuple(items):
    return f"({', '.join(items)},)"


def _new_axes(shape):
    return ", ".join("None" if size == 1 else ":" for size in shape)
