"""The solver and the training example, against arithmetic that shares no code with them."""

import numpy as np
import pytest
import scipy.stats

import cuelist as cl
from examples import conjugate_gradient, gaussian_process, mlp


@pytest.mark.parametrize(
    ("example", "report"),
    [
        (conjugate_gradient, "error against NumPy"),
        (mlp, "Accuracy"),
        (gaussian_process, "three deviations"),
    ],
)
def test_an_example_passes_its_own_check(device, capsys, example, report):
    example.main(device)
    assert report in capsys.readouterr().out


def test_the_solver_example_reports_a_wrong_result(monkeypatch):
    monkeypatch.setattr(conjugate_gradient, "turn", lambda a, *state: state)
    with pytest.raises(SystemExit, match="wrong"):
        conjugate_gradient.main("cpu", n=8)


def test_the_training_example_reports_an_untrained_model():
    with pytest.raises(SystemExit, match="did not learn"):
        mlp.main("cpu", steps=0)


def test_the_solver_takes_one_turn_for_each_distinct_eigenvalue(engine):
    diagonal = np.resize([1.0, 2.0, 4.0], 256)
    a, b = cl.asarray(np.diag(diagonal)), cl.ones(256, cl.float64)
    x, steps = conjugate_gradient.solve(a, b)
    assert int(steps) == 3
    np.testing.assert_allclose(x.numpy(), 1 / diagonal, rtol=1e-12)

    x, steps = conjugate_gradient.solve(a, b * 0)
    assert (int(steps), x.numpy().any()) == (0, False)


def test_the_gaussian_process_follows_its_definition(engine, rng):
    x, queries, scales = rng.normal(size=(70, 2)), rng.normal(size=(5, 2)), np.array([0.1, 1, 9])
    y = np.sin(x).sum(1)
    found = gaussian_process.fit(*map(cl.asarray, (x, y, queries, scales)))
    both = np.concatenate([x, queries])
    joint = np.exp(-0.5 * ((both[:, None] - both) ** 2).sum(-1))
    gram, between = joint[:70, :70] + gaussian_process.NOISE**2 * np.eye(70), joint[70:, :70]
    gain = between @ np.linalg.inv(gram)
    assert float(found.length_scale) == 1
    assert float(found.log_likelihood) == pytest.approx(
        scipy.stats.multivariate_normal(cov=gram).logpdf(y)
    )
    np.testing.assert_allclose(found.mean.numpy(), gain @ y, rtol=1e-9)
    np.testing.assert_allclose(
        found.deviation.numpy() ** 2, 1 - np.diag(gain @ between.T), rtol=1e-9
    )


def numpy_loss(parameters, x, labels):
    w1, b1, w2, b2 = parameters
    logits = np.maximum(x @ w1.T + b1, 0) @ w2.T + b2
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(x)), labels])


def test_the_gradients_equal_finite_differences(engine, rng):
    initial, (x, labels) = mlp.initial_parameters(rng), mlp.samples(mlp.BATCH, rng)
    loss, gradients = mlp.loss_and_gradients(
        [cl.asarray(values) for values in initial], cl.asarray(x), cl.asarray(labels)
    )
    exact = [values.astype(np.float64) for values in initial]
    assert float(loss) == pytest.approx(numpy_loss(exact, x, labels), rel=1e-5)
    for number, gradient in enumerate(gradients):
        direction, moved = rng.standard_normal(gradient.shape), list(exact)
        moved[number] = exact[number] + 1e-8 * direction
        slope = (numpy_loss(moved, x, labels) - numpy_loss(exact, x, labels)) / 1e-8
        assert np.sum(gradient.numpy() * direction) == pytest.approx(slope, rel=1e-3)


def test_replays_follow_adam_with_each_batch_and_learning_rate(engine, rng):
    trainer = mlp.Trainer(mlp.initial_parameters(rng), learning_rate=0)
    x, labels = cl.zeros((mlp.BATCH, mlp.INPUTS)), cl.zeros(mlp.BATCH, cl.int64)
    plan = engine.capture(lambda: trainer.step(x, labels))
    bias, mean, square = np.zeros((3, mlp.CLASSES))
    for count, rate in enumerate([1e-3, 0.0, 5e-3], 1):
        x[...], labels[...] = mlp.samples(mlp.BATCH, rng)
        trainer.learning_rate[...] = rate
        gradient = mlp.loss_and_gradients(trainer.parameters, x, labels)[1][-1].numpy()
        engine.submit(plan)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        bias = bias - rate * mean / (1 - 0.9**count) / np.sqrt(square / (1 - 0.999**count))
        np.testing.assert_allclose(trainer.parameters[-1].numpy(), bias, atol=2e-6)
