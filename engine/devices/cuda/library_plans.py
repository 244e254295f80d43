"""Keeps an engine's library plans, within bounds, and destroys each once nothing can use it.

The cache evicts the plan that was used longest ago. That only drops a reference. Graphs and starts
hold their plans too, and a plan is destroyed after its last reference has gone and all the work
that was started by then has ended.

The graphs of plain work and of `jit` are themselves cached by the thousand. So evicting a plan also
drops those that use it, and only the user's captured plans can keep it alive.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from time import perf_counter

from cuda.bindings import driver as cu

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.cuda.capture_mode import capture_lock, relaxed
from cuelist.engine.devices.cuda.driver import Context, this_thread
from cuelist.engine.devices.cuda.library_call import LibraryPlan
from cuelist.engine.errors import DeviceError
from cuelist.engine.finalizers import Releases
from cuelist.engine.ir.launch import LibraryPlanKey
from cuelist.engine.log import log_work

MAX_PLANS, MAX_TABLE_BYTES = 128, 512 << 20
ALWAYS_KEPT = 4  # however large their tables, so that a loop with a few transforms plans them once
MAX_KNOWN_SIZES = 4096

# The calls that destroy dead plans, for each GPU. They wait here while another library captures.
_postponed: dict[Context, list[Callable[[], object]]] = defaultdict(list)


def _new_plan(key: LibraryPlanKey) -> LibraryPlan:
    assert key.library == "cufft"
    from cuelist.engine.devices.cuda.cufft import CufftPlan  # late, as it needs an extra

    return CufftPlan(*key.arguments)


class LibraryPlans:
    """The plans of one engine, whose lock the caller holds.

    Engines share no plan, because each call first stores its stream and work area in the plan.
    """

    def __init__(self, context: Context, releases: Releases) -> None:
        self._context, self._releases = context, releases
        self._cached: OrderedDict[LibraryPlanKey, LibraryPlan] = OrderedDict()
        self._work_bytes = BoundedCache[LibraryPlanKey, int](MAX_KNOWN_SIZES)
        self._destroyers: dict[int, Callable[[], object]] = {}  # of all plans that still exist
        self._numbers = count()
        self._kinds: set[type[LibraryPlan]] = set()

    def work_bytes(self, key: LibraryPlanKey) -> int:
        """Returns the size of a plan's work area. If the plan is new, it is made now."""
        size = self._work_bytes.get(key)
        if size is None:
            size = self._work_bytes.remember(key, self._find_or_make(key).work_bytes)
        return size

    def get(self, key: LibraryPlanKey, work_bytes: int) -> LibraryPlan:
        """Returns the plan for a call that has a work area of `work_bytes`."""
        plan = self._find_or_make(key)
        if plan.work_bytes > work_bytes:
            raise DeviceError(
                f"{plan.name} now wants a work area of {plan.work_bytes} bytes, where it asked for "
                f"{work_bytes} when the work was recorded. Open another engine."
            )
        return plan

    def describe_failure(self, error: BaseException) -> str:
        """Returns what `error` means if a library raised it, and otherwise an empty string."""
        for kind in self._kinds:
            if isinstance(error, kind.failure):
                return f"{kind.name} failed ({error})"
        return ""

    def close(self) -> None:
        """Destroys every plan. All the engine's work has ended."""
        self._cached.clear()
        for number in list(self._destroyers):
            self._destroy(number)

    def _find_or_make(self, key: LibraryPlanKey) -> LibraryPlan:
        cached = self._cached
        if plan := cached.get(key):
            cached.move_to_end(key)
            return plan
        began = perf_counter()
        self._context.enter()
        with capture_lock, relaxed():
            plan = _new_plan(key)
        number = next(self._numbers)
        self._destroyers[number] = plan.destroy
        self._releases.after_death(plan, partial(self._destroy, number))
        self._kinds.add(type(plan))
        cached[key] = plan
        while len(cached) > MAX_PLANS or (
            len(cached) > ALWAYS_KEPT
            and sum(each.table_bytes for each in cached.values()) > MAX_TABLE_BYTES
        ):
            _, oldest = cached.popitem(last=False)
            for owner in list(oldest.graph_owners):
                owner.drop_graphs()
        log_work(f"made a plan of {plan.name}", "it was not among those used lately", began)
        return plan

    def _destroy(self, number: int) -> None:
        """Destroying waits for the whole GPU, so during a capture it is left to a later call."""
        with capture_lock, relaxed():
            waiting = _postponed[self._context]
            if destroy := self._destroyers.pop(number, None):
                waiting.append(destroy)
            while waiting and not foreign_capture.is_under_way():
                cu.cuCtxSetCurrent(self._context.handle)
                this_thread.context = self._context
                waiting.pop()()
