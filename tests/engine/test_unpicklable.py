"""What lives on a device refuses to be pickled, and says what to store instead."""

import pickle

import pytest

import cuelist as cl


def test_engines_plans_and_events_say_what_to_pickle(engine):
    plan = engine.capture(lambda: cl.ones(2))
    for thing in (engine, plan, engine.submit(plan)):
        with pytest.raises(cl.DTypeError, match="Pickle the matrices"):
            pickle.dumps(thing)
