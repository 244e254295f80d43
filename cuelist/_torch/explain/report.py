"""Runs a model once under observation, and writes the report."""

from collections.abc import Callable
from typing import Any

import torch

from cuelist._torch.explain.backward import backward_pass, without_history
from cuelist._torch.explain.dynamo import TrialCompilation, settings_of
from cuelist._torch.explain.observer import Observer, Tally
from cuelist._torch.explain.snapshot import SavedState, reachable

NO_BREAK_SEEN = (
    "Dynamo broke no graph in this call. It never compiles a disabled function, or one that it "
    "gave up on earlier. To see its reasons again, call torch.compiler.reset() first."
)


def report(model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    copies = {id(x): without_history(x) for x in (*args, *kwargs.values())}
    args = tuple(copies[id(x)] for x in args)
    kwargs = {name: copies[id(x)] for name, x in kwargs.items()}
    settings, trial, failure = settings_of(model), TrialCompilation(), None
    with SavedState() as snapshot:
        for item in reachable(model, args, kwargs):
            snapshot.keep(item)
        observer = Observer(snapshot, settings.options)
        snapshot.callback(observer.release)
        with trial.compiled(model, observer.backend, settings) as compiled:
            first_node = torch.autograd._get_sequence_nr()
            with observer:
                result = compiled(*args, **kwargs)
            if run_backward := backward_pass(result, first_node):
                # A model that is only used for inference need not have a derivative.
                try:
                    with observer:
                        run_backward()
                except RuntimeError as error:
                    failure = str(error).strip().partition("\n")[0]
    breaks = [*trial.breaks, *observer.refusals]
    return "\n".join(_lines(observer.forward, observer.backward, failure, breaks))


def _lines(forward: Tally, backward: Tally, failure: str | None, breaks: list[str]) -> list[str]:
    lines = forward.lines()
    if backward.graphs or backward.in_pytorch or failure is not None:
        lines += ["", "Backward pass:", *backward.lines()]
    if failure is not None:
        lines.append(f"The backward pass ended early, with an error: {failure}")
    if breaks:
        lines += ["", "Graph breaks:", *[f"  {text}" for text in breaks]]
    elif forward.has_eager:
        lines += ["", NO_BREAK_SEEN]
    return lines
