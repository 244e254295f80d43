"""Compiles a model for one call, notes where Dynamo gives up, and leaves no trace in Dynamo.

Dynamo keeps its compiled code, its decisions to skip a function and its record of sizes per code
object, for the whole process. It has no public way to keep one compilation apart from the others,
so this file uses its internals.
"""

import copy
import inspect
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch._C._dynamo.eval_frame import _debug_get_cache_entry_list, reset_code
from torch._dynamo import config, convert_frame, eval_frame, exc, pgo
from torch._dynamo.guards import DeletedGuardManagerWrapper
from torch._dynamo.symbolic_convert import InstructionTranslatorBase
from torch._dynamo.types import ConvertFrameReturn

from cuelist._torch.backend import compile_graph

# A cache entry counts towards the recompile limit only if it was compiled for the same objects as
# the frame at hand. No frame has this one.
UNRELATED = {"<explain>": weakref.ref(compile_graph)}
# Dynamo cannot remove a single entry, and has a second limit, of 256, that counts dead ones too.
MAX_DEAD_ENTRIES = 32
NOT_THE_USERS = (
    f"{torch.__path__[0]}{os.sep}",
    f"{Path(__file__).parents[2]}{os.sep}",
    "<eval_with_key",
)


def is_users(filename: str) -> bool:
    """A library of models counts as the user's code. cuelist, PyTorch and its graphs do not."""
    return not filename.startswith(NOT_THE_USERS)


class Settings(NamedTuple):
    """What the user passed to `torch.compile`."""

    options: dict[str, Any]
    dynamic: bool | None = None
    recompile_limit: int | None = None


def settings_of(model: Any) -> Settings:
    """Those of the model, or else of its first part that is compiled."""
    owner = getattr(model, "__self__", model)
    parts = owner.modules() if isinstance(owner, torch.nn.Module) else []
    calls = [model, *[call for part in parts for call in (part.forward, part._compiled_call_impl)]]
    for call in calls:
        if inspect.isroutine(call) and hasattr(call, "get_compiler_config"):
            context = inspect.getclosurevars(call.get_compiler_config).nonlocals["self"]
            if not callable(context.callback):
                continue
            backend = eval_frame.innermost_backend(context.callback)
            is_ours = getattr(backend, "compiler_fn", None) is compile_graph
            return Settings(
                backend.kwargs.get("options", {}) if is_ours else {},
                context._dynamic,
                getattr(context.callback._torchdynamo_orig_backend, "_recompile_limit", None),
            )
    return Settings({})


class TrialCompilation:
    """`breaks` has a line for each place where Dynamo ended a graph or gave up on a function."""

    def __init__(self) -> None:
        self.breaks: dict[str, None] = {}
        self._compile_frame = convert_frame._compile
        self._guards: dict[int, tuple[CodeType, list[Any]]] = {}
        self._skipped: dict[int, ConvertFrameReturn] = {}
        self._undo = ExitStack()

    @contextmanager
    def compiled(
        self, model: Any, backend: Callable[..., Any], settings: Settings
    ) -> Iterator[Callable[..., Any]]:
        log_graph_break = InstructionTranslatorBase.log_graph_break

        def note_and_log(translator: Any, code_options: Any, reason: str, exc: Any) -> None:
            self._note(exc, translator.f_code)
            log_graph_break(translator, code_options, reason, exc)

        counts, backends = convert_frame.FRAME_COMPILE_COUNTER, eval_frame.cached_backends
        with self._undo:
            for change in (
                patch.object(pgo, "_CODE_STATE", copy.deepcopy(pgo._CODE_STATE)),
                patch.object(convert_frame, "FRAME_COMPILE_COUNTER", type(counts)()),
                patch.object(convert_frame, "_compile", self._compile),
                patch.object(InstructionTranslatorBase, "log_graph_break", note_and_log),
                patch.dict(backends),
                config.patch(recompile_limit=settings.recompile_limit or config.recompile_limit),
            ):
                self._undo.enter_context(change)
            # Parts of the model that are compiled already get our backend too.
            self._undo.enter_context(torch.compiler.set_stance(force_backend=backend))
            self._undo.callback(self._remove_entries)
            plain = model._orig_mod if isinstance(model, eval_frame.OptimizedModule) else model
            yield torch.compile(plain, backend=backend, dynamic=settings.dynamic)

    def _compile(self, code: CodeType, *args: Any, **kwargs: Any) -> Any:
        """A decision to skip a function is kept here, since Dynamo would keep it for good."""
        if id(code) in self._skipped:
            return self._skipped[id(code)]
        if id(code) not in self._guards:
            self._guards[id(code)] = code, []
            for entry in _debug_get_cache_entry_list(code):
                unrelated = patch.object(entry.guard_manager, "id_matched_objs", UNRELATED)
                self._undo.enter_context(unrelated)
        try:
            result = self._compile_frame(code, *args, **kwargs)
        except exc.Unsupported as error:
            if not error.logged:
                self._note(error, code)
            self.breaks[f"{_start_of(code)}: Dynamo skips {code.co_name} from here on"] = None
            result = ConvertFrameReturn()
            result.frame_exec_strategy = error.frame_exec_strategy or result.frame_exec_strategy
        if result.guarded_code is not None:
            self._guards[id(code)][1].append(result.guarded_code.guard_manager)
        elif result.apply_to_code:
            result = self._skipped[id(code)] = replace(result, apply_to_code=False)
        return result

    def _note(self, error: Any, code: CodeType) -> None:
        stack = [x for x in getattr(error, "real_stack", None) or [] if is_users(x.filename)]
        place = f"{stack[-1].filename}:{stack[-1].lineno}" if stack else _start_of(code)
        # Dynamo's message has a title, an explanation, and then hints and context for developers.
        title, *rest = [line.strip() for line in str(error).strip().splitlines()] or [""]
        details = [line.removeprefix("Explanation: ") for line in rest if "Explanation: " in line]
        self.breaks[f"{place}: {'. '.join([title.rstrip('.'), *details[:1]])}"] = None

    def _remove_entries(self) -> None:
        for code, guards in self._guards.values():
            for guard in guards:
                if guard.cache_entry is not None:
                    dead = DeletedGuardManagerWrapper("It was compiled for cuelist.torch.explain.")
                    dead.id_matched_objs = UNRELATED
                    guard.extra_state.invalidate(guard.cache_entry, dead)
            is_dead = [
                isinstance(entry.guard_manager, DeletedGuardManagerWrapper)
                for entry in _debug_get_cache_entry_list(code)
            ]
            if guards and (all(is_dead) or sum(is_dead) > MAX_DEAD_ENTRIES):
                reset_code(code)
        self._guards.clear()


def _start_of(code: CodeType) -> str:
    return f"{code.co_filename}:{code.co_firstlineno}"
