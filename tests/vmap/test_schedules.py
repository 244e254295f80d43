"""The launches of mapped functions, as planned for an H100. Nothing runs."""

import pytest

import cuelist as cl
from tests.gradients.test_schedules import floats, products_among
from tests.support.offline import H100, launches_for, schedule_for


def test_per_example_gradients_share_products_and_write_each_result_once():
    def loss(layers, x, label):
        w1, b1, w2, b2 = layers
        return -cl.sum(cl.log_softmax(w2 @ cl.tanh(w1 @ x + b1) + b2) * label)

    def for_all(x, labels, *layers):
        return cl.vmap(cl.grad(loss), (None, 0, 0))(layers, x, labels)

    layers = floats((128, 784), 128, (10, 128), 10)
    schedule = schedule_for(H100, for_all, *floats((256, 784), (256, 10)), *layers)
    for_one = launches_for(H100, lambda x, y, *w: cl.grad(loss)(w, x, y), *floats(784, 10), *layers)
    assert len(schedule.launches) <= len(for_one)
    assert products_among(schedule.launches) == 3
    assert schedule.arena_bytes < 1 << 20  # the outer products, of 100 MiB, have no temporary


FUNCTIONS = {
    "cumsum": cl.cumsum,
    "draw": lambda x: x + cl.randn(64),
    "gather": lambda x: x[x.argmax()] * x,
    "in place": lambda x: x.__imul__(2),
    "search": lambda x: cl.searchsorted(x, x * 2),
    "softmax": cl.softmax,
    "sort": cl.sort,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_batch_takes_no_more_launches_than_one_example(name):
    for_one = launches_for(H100, FUNCTIONS[name], *floats(64))
    assert len(launches_for(H100, cl.vmap(FUNCTIONS[name]), *floats((256, 64)))) <= len(for_one)
