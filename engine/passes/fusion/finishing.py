"""Makes a nest of a graph: each needed node once, in order, on as few axes as can be."""

from collections.abc import Mapping, Sequence
from itertools import permutations

from cuelist.engine.ir.affine import Affine
from cuelist.engine.ir.nest import (
    BoundNest,
    Index,
    Load,
    Nest,
    Node,
    Select,
    Store,
    Term,
    with_axes,
)


def finish(
    extents: Sequence[int],
    nodes: Sequence[Node],
    replaced: Mapping[int, int],
    stores: Sequence[Store],
    *,
    keeps_axes: bool = False,
) -> BoundNest:
    """A node that is `replaced` stands for another. An epilogue keeps its kernel's axes."""
    slots: dict[int, int] = {}
    scalars: dict[int, int] = {}
    distinct: dict[Node, int] = {}
    numbers: dict[int, int] = {}
    # Depth first, so that each value comes just before its first use.
    waiting = [argument for store in stores for argument in store.arguments][::-1]
    while waiting:
        if (old := waiting[-1]) in numbers:
            waiting.pop()
            continue
        node, needs = nodes[old], (replaced[old],) if old in replaced else nodes[old].arguments
        if None in map(numbers.get, needs):
            waiting += needs[::-1]
            continue
        waiting.pop()
        if old in replaced:
            numbers[old] = numbers[replaced[old]]
            continue
        arguments = tuple(map(numbers.__getitem__, needs))
        if isinstance(node, Load):
            slot = slots.setdefault(node.access.slot, len(slots))
            node = Load(node.access.in_slot(slot), arguments)
        elif isinstance(node, Term):
            own = tuple([scalars.setdefault(number, len(scalars)) for number in node.scalars])
            node = Term(node.operation, node.dtype, arguments, own)
        elif needs:
            node = node._replace(arguments=arguments)
        numbers[old] = distinct.setdefault(node, len(distinct))
    stores = [
        Store(
            access.in_slot(slots.setdefault(access.slot, len(slots))),
            tuple([numbers[argument] for argument in arguments]),
        )
        for access, arguments in stores
    ]
    nest = Nest(tuple(extents), tuple(distinct), tuple(stores))
    return BoundNest(nest if keeps_axes else _with_fewest_axes(nest), tuple(slots), tuple(scalars))


def _with_fewest_axes(nest: Nest) -> Nest:
    """Joins axes that everything walks as one, and drops those that nothing walks."""
    forms = [access.address for access in nest.accesses]
    forms += [node.form for node in nest.nodes if isinstance(node, Index)]
    boxes = [access.box for access in nest.accesses]
    boxes += [node.box for node in nest.nodes if isinstance(node, Select)]
    guarded = {side[0] for box in boxes for side in box}
    axes, extents = range(len(nest.extents)), list(nest.extents)
    strides = [form.strides(axes) for form in forms]
    binders = [{n for n, node in nest.reductions.items() if axis in node.axes} for axis in axes]
    left = [a for a in axes if binders[a] or a in guarded or any(s[a] for s in strides)]
    while pair := next(
        (
            (outer, inner)
            for outer, inner in permutations(left, 2)
            if binders[outer] == binders[inner]
            and guarded.isdisjoint((outer, inner))
            and all(s[outer] == s[inner] * extents[inner] for s in strides)
        ),
        None,
    ):
        extents[pair[1]] *= extents[pair[0]]
        left.remove(pair[0])
    if len(left) == len(axes):
        return nest
    axes_of = [[left.index(axis)] if axis in left else [] for axis in axes]
    index = [Affine.along(new[0]) if new else Affine() for new in axes_of]
    nodes = [with_axes(node, lambda form: form.at(index), axes_of) for node in nest.nodes]
    stores = [
        Store(access._replace(address=access.address.at(index)), arguments)
        for access, arguments in nest.stores
    ]
    return Nest(tuple([extents[axis] for axis in left]), tuple(nodes), tuple(stores))
