"""Attention as an operation."""

from functools import partial
from math import prod

from attrs import frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.attention import cuda, meaning


@frozen
class Attention(Primitive):
    """Reads q, k and v, and perhaps how many keys count. A query with none gives zeros."""

    causal: bool

    def in_numpy(self, group: Group) -> HostLaunch:
        run = partial(meaning.attend, self.causal, group.lead)
        return HostLaunch("attention", run, _flops(group.lead))

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        cuda.emit_attention(group, lowering, self.causal, _flops(group.lead))


def _flops(command: Command) -> int:
    q, k, v = (region.layout for region in command.reads[:3])
    return 2 * prod(q.shape[:3]) * k.shape[2] * (k.shape[3] + v.shape[3])
