"""Builds CUDA graphs from explicit nodes, so that no other thread can break one.

Only a library's call needs stream capture. It is captured by itself, and added as a child graph.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda.control import parameter_table
from cuelist.engine.devices.cuda.driver import Context
from cuelist.engine.devices.cuda.library_call import LibraryPlan, capture
from cuelist.engine.devices.cuda.modules import LoadedKernel
from cuelist.engine.ir.launch import Dim3

ONE: Dim3 = (1, 1, 1)


def with_edge_data(name: str) -> Any:
    """In the bindings of CUDA 12, the plain name is an older call that takes none."""
    return getattr(cu, name if cu.CUDA_VERSION >= 13000 else f"{name}_v2")


class GraphNode(NamedTuple):
    """A node of a CUDA graph.

    It allows dependent launch if it is a kernel that waits for its predecessor by itself. An edge
    between two such nodes lets the second start before the first has ended.
    """

    handle: Any
    allows_dependent_launch: bool


class UpdatableGraph(NamedTuple):
    """An instance of a graph, with the node and the parameters of each of its kernels, in order."""

    context: Context
    instance: Any
    kernels: Sequence[tuple[Any, Any]]

    def update(self, numbers: Iterable[int], tables: Sequence[int]) -> None:
        """Gives these kernels their new arguments. Launches that are already queued keep theirs."""
        for number in numbers:
            node, parameters = self.kernels[number]
            parameters.kernelParams = tables[number]
            self.context.checked(cu.cuGraphExecKernelNodeSetParams(self.instance, node, parameters))

    def launch(self, stream: int) -> None:
        self.context.checked(cu.cuGraphLaunch(self.instance, stream))


class GraphBuilder:
    """Adds nodes and edges to a new CUDA graph, or to the existing one that `handle` names.

    The graph may run only while its `library_plans` are alive. They include those of its loops.
    """

    def __init__(self, context: Context, dependent_launch: bool, handle: Any = None) -> None:
        self._context = context
        self._dependent_launch = dependent_launch
        self._handle = context.checked(cu.cuGraphCreate(0)) if handle is None else handle
        self.library_plans: list[LibraryPlan] = []
        self._kernels: list[tuple[Any, Any]] = []
        self._early_edge = cu.CUgraphEdgeData()
        self._early_edge.type = cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC
        self._early_edge.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC

    def add_kernel(
        self,
        kernel: LoadedKernel,
        table: int,
        after: Sequence[GraphNode],
        *,
        allows_dependent_launch: bool = True,
        grid: Dim3 = ONE,
        block: Dim3 = ONE,
        shared_bytes: int = 0,
    ) -> GraphNode:
        parameters = cu.CUDA_KERNEL_NODE_PARAMS()
        parameters.func, parameters.kernelParams = kernel.function, table
        parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ = grid
        parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ = block
        parameters.sharedMemBytes = shared_bytes
        handle = self._context.checked(cu.cuGraphAddKernelNode(self._handle, None, 0, parameters))
        self._kernels.append((handle, parameters))
        return self._connect(GraphNode(handle, allows_dependent_launch), after)

    def add_control(
        self, kernel: LoadedKernel, values: Sequence[int], after: Sequence[GraphNode]
    ) -> GraphNode:
        table = parameter_table(*values)
        return self.add_kernel(kernel, ctypes.addressof(table), after)

    def add_library_call(
        self, plan: LibraryPlan, words: Sequence[int], after: Sequence[GraphNode]
    ) -> GraphNode:
        """A library's kernels do not wait by themselves, so its edges are all ordinary ones."""
        child = capture(self._context, plan, words)
        try:  # the node gets a copy of the child
            added = cu.cuGraphAddChildGraphNode(self._handle, None, 0, child)
        finally:
            cu.cuGraphDestroy(child)
        self.library_plans.append(plan)
        node = GraphNode(self._context.checked(added), allows_dependent_launch=False)
        return self._connect(node, after)

    def add_event(self, event: Any, after: Sequence[GraphNode]) -> GraphNode:
        handle = self._context.checked(cu.cuGraphAddEventRecordNode(self._handle, None, 0, event))
        return self._connect(GraphNode(handle, allows_dependent_launch=False), after)

    def new_condition(self) -> Any:
        """Returns a loop condition. Each launch of the graph resets it to true."""
        context, reset = self._context, cu.CU_GRAPH_COND_ASSIGN_DEFAULT
        return context.checked(
            cu.cuGraphConditionalHandleCreate(self._handle, context.handle, 1, reset)
        )

    def add_loop(
        self, condition: Any, after: Sequence[GraphNode]
    ) -> tuple[GraphNode, GraphBuilder]:
        """Adds a while loop, and returns its node and its empty body."""
        parameters = cu.CUgraphNodeParams()
        parameters.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        loop = parameters.conditional
        loop.handle, loop.size, loop.ctx = condition, 1, self._context.handle
        loop.type = cu.CUgraphConditionalNodeType.CU_GRAPH_COND_TYPE_WHILE
        handle = self._context.checked(
            with_edge_data("cuGraphAddNode")(self._handle, None, None, 0, parameters)
        )
        body = GraphBuilder(
            self._context, self._dependent_launch, parameters.conditional.phGraph_out[0]
        )
        body.library_plans = self.library_plans
        return self._connect(GraphNode(handle, allows_dependent_launch=False), after), body

    def instantiate(self) -> Any:
        return self._context.checked(cu.cuGraphInstantiate(self._handle, 0))

    def instantiate_updatable(self) -> UpdatableGraph:
        """The result can be updated only until `destroy` is called."""
        return UpdatableGraph(self._context, self.instantiate(), self._kernels)

    def destroy(self) -> None:
        cu.cuGraphDestroy(self._handle)

    def __enter__(self) -> GraphBuilder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def _connect(self, node: GraphNode, after: Sequence[GraphNode]) -> GraphNode:
        if after:
            is_chain = (
                len(after) == 1
                and after[0].allows_dependent_launch
                and node.allows_dependent_launch
            )
            edges = [self._early_edge] if is_chain and self._dependent_launch else None
            sources, targets = [earlier.handle for earlier in after], [node.handle] * len(after)
            result = with_edge_data("cuGraphAddDependencies")(
                self._handle, sources, targets, edges, len(after)
            )
            self._context.checked(result)
        return node
