"""The character-level transformer learns, and cannot see the characters that it predicts."""

import pytest
from numpy.testing import assert_allclose

import cuelist as cl
from examples import char_transformer

TINY = char_transformer.Sizes(1, 2, width=32, context=16, batch=16, steps=150, learning_rate=1e-2)


def test_it_learns_to_use_the_context(device, capsys):
    char_transformer.main(device, TINY)
    assert "Loss on held-out text" in capsys.readouterr().out


def test_an_untrained_model_is_reported():
    with pytest.raises(SystemExit, match="did not learn"):
        char_transformer.main("cpu", TINY._replace(steps=0))


def test_a_character_changes_only_later_predictions():
    with cl.Engine("cpu", seed=0):
        weights = char_transformer.initial_weights(TINY, 10)
        ids = cl.asarray([[1, 2, 3, 4], [1, 2, 9, 4]])
        first, second = char_transformer.logits_of(weights, TINY, ids).numpy()
    assert_allclose(first[:2], second[:2], atol=1e-6)
    assert abs(first[3] - second[3]).max() > 1e-3
