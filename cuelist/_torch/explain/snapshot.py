"""Saves what a call of a model may change, and puts it back afterwards."""

import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch.nn.parameter import is_lazy

# Objects of these packages hold threads, files and memory pools, which cannot be turned back.
OPAQUE_PACKAGES = sys.stdlib_module_names | {"cuelist", "numpy", "torch"}
TRANSPARENT = (
    SimpleNamespace,
    torch.nn.Module,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
    torch.amp.GradScaler,
)


class SavedState(ExitStack):
    """Leaving it restores the global random states, and all that it was asked to keep.

    A tensor's values are copied only just before they are overwritten, and to the host. So a large
    model needs no second copy of its parameters.
    """

    def __init__(self) -> None:
        super().__init__()
        self._kept: set[int] = set()
        self._saved: set[tuple[Any, ...]] = set()
        self._new_storages: WeakSet[Any] = WeakSet()
        self._writes = ExitStack()
        self._resets: list[Callable[[], None]] = []
        self.callback(self._restore_tensors)
        self.callback(random.setstate, random.getstate())
        self.callback(np.random.set_state, np.random.get_state())
        self.callback(torch.set_rng_state, torch.get_rng_state())
        self.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        if torch.cuda.is_available():
            self.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())

    def keep(self, item: Any) -> None:
        """Keeps the attributes, items or random state of one object, but not of those it holds."""
        if isinstance(item, torch.Tensor):
            self._keep_tensor(item)
        elif isinstance(item, torch.Generator):
            self.callback(item.set_state, item.get_state())
        elif isinstance(item, np.random.Generator):
            self.callback(setattr, item.bit_generator, "state", item.bit_generator.state)
        elif isinstance(item, np.random.RandomState):
            self.callback(item.set_state, item.get_state(legacy=False))
        elif type(item) is random.Random:
            self.callback(item.setstate, item.getstate())
        elif isinstance(item, dict | list | set | deque):
            self.callback(_refill, item, _contents(item))

    def add_new(self, results: list[Any], given: set[int]) -> None:
        """Memory that the call allocated needs no saving. `given` has the operands' addresses."""
        self._new_storages.update(x for x in _storages(results) if x.data_ptr() not in given)

    def save_values(self, tensor: torch.Tensor) -> None:
        """Call this before `tensor` is overwritten."""
        if self._is_new(tensor):
            return
        self._keep_tensor(tensor)
        alias = tensor.detach()
        if _has_storage(tensor):
            key = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            if key in self._saved:
                return
            self._saved.add(key)
            alias = alias[tuple(slice(None if stride else 1) for stride in alias.stride())]
        # Views may overlap. They are restored last to first, so the oldest values win.
        self._writes.callback(_write, alias, alias.to("cpu", copy=True))

    def _is_new(self, tensor: torch.Tensor) -> bool:
        return _has_storage(tensor) and tensor.untyped_storage() in self._new_storages

    def _keep_tensor(self, tensor: torch.Tensor) -> None:
        if id(tensor) in self._kept or is_lazy(tensor) or self._is_new(tensor):
            return
        self._kept.add(id(tensor))
        alias, is_leaf, requires_grad = tensor.detach(), tensor.is_leaf, tensor.requires_grad
        has_grad = is_leaf or tensor.retains_grad
        grad = tensor.grad if has_grad else None
        version = None if tensor.is_inference() else tensor._version

        def reset() -> None:
            if is_leaf and not tensor.is_leaf and not tensor._is_view():
                tensor.detach_()
            if is_leaf and tensor.is_leaf and tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)
            if _has_storage(tensor) and _placement(tensor) != _placement(alias):
                tensor.data = alias
            if has_grad and (tensor.is_leaf or tensor.retains_grad) and tensor.grad is not grad:
                tensor.grad = grad
            # Autograd refuses a saved tensor whose version has moved, though its values are back.
            if version is not None and tensor._version > version:
                torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))

        self._resets.append(reset)
        if grad is not None:
            self._keep_tensor(grad)

    def _restore_tensors(self) -> None:
        self._writes.close()
        while self._resets:
            self._resets.pop()()


def addresses(operands: list[Any]) -> set[int]:
    return {storage.data_ptr() for storage in _storages(operands)}


def _storages(values: list[Any]) -> list[Any]:
    return [x.untyped_storage() for x in values if isinstance(x, torch.Tensor) and _has_storage(x)]


def reachable(*roots: Any) -> Iterator[Any]:
    """Yields the roots and all that they hold. An object's attributes come as its `__dict__`."""
    # The functions of libraries lead to their registries and caches, so only the user's are opened.
    functions = [inspect.unwrap(_function_of(root)) for root in roots if callable(root)]
    modules = {function.__module__ for function in functions if inspect.isfunction(function)}
    seen: dict[int, Any] = {}
    pending = [*roots, *functions]
    while pending:
        item = pending.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            yield item
            pending += _held_by(item, modules)


def _function_of(call: Any) -> Any:
    return _function_of(call.func) if isinstance(call, partial) else call


def _held_by(item: Any, modules: set[str]) -> list[Any]:
    if isinstance(item, partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, MethodType):
        return [item.__self__]
    if isinstance(item, FunctionType):
        return _variables_of(item) if item.__module__ in modules else []
    if isinstance(item, torch.nn.modules.lazy.LazyModuleMixin):
        return []  # its first call changes its class, so the old attributes would no longer fit
    held = _contents(item) if isinstance(item, dict | list | set | deque | tuple) else []
    is_opaque = type(item).__module__.partition(".")[0] in OPAQUE_PACKAGES
    is_open = isinstance(item, TRANSPARENT) or not (is_opaque or isinstance(item, type))
    return [*held, vars(item)] if is_open and hasattr(item, "__dict__") else held


def _variables_of(function: FunctionType) -> list[Any]:
    names = function.__code__.co_names
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # the variable has no value yet
            continue
    return [*found, function.__defaults__, function.__kwdefaults__]


def _contents(container: Any) -> list[Any]:
    """A dictionary gives its keys and values in turn."""
    if isinstance(container, dict):
        return [part for pair in container.items() for part in pair]
    return list(container)


def _refill(container: Any, contents: list[Any]) -> None:
    if list(map(id, _contents(container))) == list(map(id, contents)):
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(contents[::2], contents[1::2], strict=True):
            container[key] = value
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)


def _has_storage(tensor: Any) -> bool:
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return bool(is_plain and is_dense and torch._C._has_storage(tensor))


def _placement(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _write(alias: torch.Tensor, values: torch.Tensor) -> None:
    with torch.inference_mode(alias.is_inference()):
        alias.copy_(values)
