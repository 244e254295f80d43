"""What `torch.compile(model, backend="cuelist")` calls."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule

from cuelist._torch.attention_rewrite import use_our_attention
from cuelist._torch.decompositions import decompositions
from cuelist._torch.equal_sizes import unify_equal_sizes
from cuelist._torch.gelu import recognise_gelu
from cuelist._torch.graph import CompiledGraph
from cuelist._torch.padding.axes import Factoring
from cuelist._torch.rewrites import for_inference, split_for_training
from cuelist._torch.seeds import merge_draws, saving_draws
from cuelist._torch.updates import write_inputs_early
from cuelist.engine.engine import check_precision
from cuelist.engine.errors import ArgumentError

# AOTAutograd rewrites this itself, whatever the decompositions, and takes padding for labels.
MISCOMPILED = torch.nn.functional.multilabel_margin_loss


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    on_graph: Callable[[CompiledGraph], object] = lambda graph: None,
    wrap: Callable[[CompiledGraph, GraphModule], Any] = lambda graph, part: graph,
) -> Any:
    """`mode` is Inductor's, and changes nothing here. PyTorch calls what `wrap` returns."""
    settings = {"precision": None, "fallback": True, **(options or {})}
    precision, fallback = settings.pop("precision"), bool(settings.pop("fallback"))
    if settings:
        raise ArgumentError(f"The options are precision and fallback; got {', '.join(settings)}.")
    parts = [part for part in module.modules() if isinstance(part, GraphModule)]
    if any(node.target is MISCOMPILED for part in parts for node in part.graph.nodes):
        reason = f"{MISCOMPILED.__name__} is wrong when compiled. Call it outside torch.compile."
        if not fallback:
            raise ArgumentError(reason)
        warnings.warn(f"A whole graph stays in PyTorch: {reason}", stacklevel=2)
        return module.forward
    for part in parts:
        _check_classes(part)
        recognise_gelu(part)
        use_our_attention(part)
    unify_equal_sizes(module)

    passes = _Passes(precision and check_precision(precision), fallback, on_graph, wrap)
    return aot_autograd(
        fw_compiler=passes.compile_forward,
        bw_compiler=passes.compile_backward,
        inference_compiler=passes.compile_inference,
        decompositions=decompositions(),
        partition_fn=saving_draws(passes.split),
        keep_inference_input_mutations=True,
    )(module, example_inputs)


class _Passes:
    """Compiles the graphs that AOTAutograd makes of one of Dynamo's, in the order that it asks."""

    def __init__(
        self,
        precision: str | None,
        fallback: bool,
        on_graph: Callable[[CompiledGraph], object],
        wrap: Callable[[CompiledGraph, GraphModule], Any],
    ) -> None:
        self._settings, self._on_graph, self._wrap = (precision, fallback), on_graph, wrap
        self._backward: GraphModule | None = None
        self._factoring: Factoring | None = None

    def split(self, joint: GraphModule, *arguments: Any, **options: Any) -> Any:
        forward, self._backward = split_for_training(joint, *arguments, **options)
        return forward, self._backward

    def compile_inference(self, module: GraphModule, _: Sequence[Any]) -> Any:
        return self._wrap(self._compile(for_inference(module)), module)

    def compile_forward(self, module: GraphModule, _: Sequence[Any]) -> Any:
        # We never overwrite a saved tensor. PyTorch refuses `retain_graph` if it thinks we may.
        if (context := TracingContext.try_get()) and context.fw_metadata:
            context.fw_metadata.bw_donated_idxs = []
        graph = self._compile(module, backward=self._backward)
        self._factoring = graph.factoring
        return self._wrap(graph, module)

    def compile_backward(self, module: GraphModule, _: Sequence[Any]) -> Any:
        return self._wrap(self._compile(module, factoring=self._factoring), module)

    def _compile(self, module: GraphModule, **options: Any) -> CompiledGraph:
        merge_draws(module)
        write_inputs_early(module)
        self._on_graph(graph := CompiledGraph(module, *self._settings, **options))
        return graph


def _check_classes(module: GraphModule) -> None:
    """AOTAutograd may turn `one_hot` into a bare comparison, which gives zeros for a bad class."""
    for node in list(module.graph.nodes):
        if node.target is torch.nn.functional.one_hot:
            node.target = _checked_one_hot
            module.recompile()


def _checked_one_hot(input: Any, num_classes: Any = -1) -> Any:
    if num_classes != -1 and input.dtype == torch.int64:
        classes = torch.arange(num_classes, device=input.device)
        input = classes.index_select(0, input.flatten()).view(input.shape)
    return torch.nn.functional.one_hot(input, num_classes)
