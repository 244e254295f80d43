"""The soak benchmark passes at small counts, and notices what it is there to notice."""

import pytest

import cuelist as cl
from benchmarks import soak


@pytest.mark.parametrize("part", soak.PARTS)
def test_each_part_gets_right_results_and_frees_its_memory(engine, part):
    soak.PARTS[part][0](engine, 3)
    assert soak.Reading.take(engine).engine == 0


def test_a_lost_replay_is_noticed(monkeypatch):
    submit = cl.Engine.submit
    monkeypatch.setattr(cl.Engine, "submit", lambda engine, plan=None: submit(engine))
    with pytest.raises(AssertionError):
        soak.soak("replays", 5, "cpu")


def test_a_leak_is_noticed(monkeypatch, capsys):
    leaked = []
    monkeypatch.setattr(cl.Plan, "close", lambda plan: leaked.extend([plan]))
    assert not soak.soak("captures", 10, "cpu")
    assert "GROWS" in capsys.readouterr().out
