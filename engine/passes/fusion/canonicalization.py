"""Takes nodes in any order, and gives a canonical nest, so that equal work compares equal.

It drops the nodes that no store needs, merges equal ones, and sorts the rest so that arguments come
first. It numbers slots and scalars from 0 in the order of their first use. Then it merges axes.

For example, `y = x * x` on contiguous 4 by 10 matrices in slots 7 and 3 becomes a nest with one
load, one term and one axis of extent 40. Its slots 0 and 1 are bound to the program's 7 and 3.
"""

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


def canonicalize(
    extents: Sequence[int],
    nodes: Sequence[Node],
    replaced: Mapping[int, int],
    stores: Sequence[Store],
    *,
    keeps_axes: bool = False,
) -> BoundNest:
    """Return the nest that does `stores`, bound to the slots and scalars that the nodes name.

    `replaced` maps a node to another whose value is to be used instead. `keeps_axes` leaves the
    axes as they are, for when they are fixed already, as an epilogue's are by its anchor.
    """
    # Each of these gives a new number: to a slot, a scalar, a renumbered node, and an old node.
    slots: dict[int, int] = {}
    scalars: dict[int, int] = {}
    distinct: dict[Node, int] = {}
    numbers: dict[int, int] = {}
    # Visit depth first from the stores, so that each value comes just before its first use.
    stack = [argument for store in stores for argument in store.arguments][::-1]
    while stack:
        if (old := stack[-1]) in numbers:
            stack.pop()
            continue
        node = nodes[old]
        needs = (replaced[old],) if old in replaced else node.arguments
        if None in map(numbers.get, needs):  # come back once they all have numbers
            stack += needs[::-1]
            continue
        stack.pop()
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
    """Return the nest without unused axes, and with axes merged wherever that changes no address.

    Two axes merge if, in every affine form, one step of the outer equals a whole pass over the
    inner. The same reductions must run over both, and no box may restrict either.
    """
    forms = [access.address for access in nest.accesses]
    forms += [node.form for node in nest.nodes if isinstance(node, Index)]
    boxes = [access.box for access in nest.accesses]
    boxes += [node.box for node in nest.nodes if isinstance(node, Select)]
    boxed = {side[0] for box in boxes for side in box}
    axes, extents = range(len(nest.extents)), list(nest.extents)
    strides = [form.strides(axes) for form in forms]
    reducers = [{n for n, node in nest.reductions.items() if axis in node.axes} for axis in axes]
    remaining = [a for a in axes if reducers[a] or a in boxed or any(s[a] for s in strides)]

    def mergeable_pair() -> tuple[int, int] | None:
        for outer, inner in permutations(remaining, 2):
            if (
                reducers[outer] == reducers[inner]
                and boxed.isdisjoint((outer, inner))
                and all(s[outer] == s[inner] * extents[inner] for s in strides)
            ):
                return outer, inner
        return None

    while pair := mergeable_pair():
        outer, inner = pair
        extents[inner] *= extents[outer]
        remaining.remove(outer)
    if len(remaining) == len(axes):
        return nest
    axes_of = [[remaining.index(axis)] if axis in remaining else [] for axis in axes]
    index = [Affine.along(new[0]) if new else Affine() for new in axes_of]
    nodes = [with_axes(node, lambda form: form.at(index), axes_of) for node in nest.nodes]
    stores = [
        Store(access._replace(address=access.address.at(index)), arguments)
        for access, arguments in nest.stores
    ]
    return Nest(tuple([extents[axis] for axis in remaining]), tuple(nodes), tuple(stores))
