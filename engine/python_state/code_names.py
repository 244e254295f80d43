"""Reads a function's bytecode, and lists the outer names, attributes and items that it uses.

For `lambda x: x * config["lr"]` it finds the global `config`, of which only the item "lr" is used.
Bytecode that is not recognised counts as a use of the whole value, which is always safe.
"""

import dis
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

# How a value is used. The last kind is ("item", key), for a subscript with a constant key.
Use = tuple[Hashable, ...]
WHOLE: Use = ("whole",)
APPENDED: Use = ("appended",)
CALLED_BARE: Use = ("called without arguments",)

ANY_ITEM = "[]"
_APPENDING = ("append", "extend", "add")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_PADDING = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL", "NOP")


class CodeNames(NamedTuple):
    """The names that one function uses, together with the code nested in it.

    `stored` has the names that are assigned or deleted, and `uses` how each loaded name is used.
    `updated` has each name that is read first and assigned later, with the number of those reads.
    An item's name is its subscript, such as "['lr']".
    """

    globals: frozenset[str]
    attributes: frozenset[str]
    modules: frozenset[str]
    stored: frozenset[str]
    uses: frozenset[tuple[str, Use]]
    updated: frozenset[tuple[str, int]]


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> CodeNames:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
    outer, attributes, modules, stored, uses = set(), set(), set(), set(), set()
    accesses: list[tuple[str, bool]] = []  # each name, and whether it is assigned there
    for number, step in enumerate(steps):
        kind, name = step.opname, step.argval
        is_load = kind.startswith(_ATTRIBUTE_LOADS + _VARIABLE_LOADS)
        is_named = step.opcode in dis.hasname or step.opcode in dis.hasfree
        if kind == "IMPORT_NAME":
            modules.add(name)
        elif is_named and (is_load or kind.startswith(("STORE", "DELETE"))):
            if kind in _ATTRIBUTE_LOADS or kind.endswith("_ATTR"):
                attributes.add(name)
            elif step.opcode in dis.hasname:
                outer.add(name)
            if is_load:
                uses.add((name, _use(steps[number + 1 : number + 3])))
            else:
                stored.add(name)
            accesses.append((name, not is_load))
        elif kind == "MATCH_CLASS":  # a class pattern reads attributes, as `getattr` does
            uses.add(("getattr", WHOLE))
        elif kind == "CONTAINS_OP" or (kind == "COMPARE_OP" and name in ("==", "!=")):
            attributes.add("__eq__")
        elif _is_subscript(step):
            accesses += _item_accesses(steps[max(number - 3, 0) : number + 1])
    found = [outer, attributes, modules, stored, uses, set(_updated(accesses))]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for ours, nested in zip(found, names_in(constant), strict=True):
                ours.update(nested)
    return CodeNames(*map(frozenset, found))


def item_name(key: object) -> str:
    return f"[{key!r:.40}]" if type(key) in (str, int) else ANY_ITEM


def imported_modules(names: Iterable[str], package: str) -> Iterator[str]:
    """Yields each module that an import of these names in `package` may mean, relative or not."""
    parents = package.split(".") if package else []
    for name in sorted(names):
        yield from {name, name.partition(".")[0]}
        for count in range(1, len(parents) + 1):
            yield ".".join([*parents[:count], name]).rstrip(".")


def _is_subscript(step: dis.Instruction) -> bool:
    is_operator = step.opname == "BINARY_OP" and step.argrepr == "[]"  # since Python 3.14
    return is_operator or step.opname in ("BINARY_SUBSCR", "STORE_SUBSCR")


def _use(following: list[dis.Instruction]) -> Use:
    """What the next two instructions do with a value that has just been loaded."""
    first, last = following[0], following[-1]
    if first.opname in ("LOAD_ATTR", "LOAD_METHOD") and first.argval in _APPENDING:
        return APPENDED
    if first.opname in _CONSTANT_LOADS and type(first.argval) in (str, int) and _is_subscript(last):
        return "item", first.argval
    return CALLED_BARE if first.opname == "CALL" and first.arg == 0 else WHOLE


def _item_accesses(steps: list[dis.Instruction]) -> list[tuple[str, bool]]:
    """Returns the reads and assignments of an item by `steps`, whose last one is a subscript."""
    if steps[-2].opname == "COPY":  # as in `totals[key] += x`
        name = item_name(steps[0].argval) if steps[0].opname in _CONSTANT_LOADS else ANY_ITEM
        return [(name, False), (name, True)]
    if steps[-2].opname in _CONSTANT_LOADS and (name := item_name(steps[-2].argval)) != ANY_ITEM:
        return [(name, steps[-1].opname == "STORE_SUBSCR")]
    return []


def _updated(accesses: list[tuple[str, bool]]) -> Iterator[tuple[str, int]]:
    """Yields each name that is assigned after being read, with the number of reads before that."""
    reads: dict[str, int] = defaultdict(int)
    assigned_first = set()
    for name, is_assigned in accesses:
        if not is_assigned:
            reads[name] += 1
        elif not reads[name]:
            assigned_first.add(name)
        elif name not in assigned_first:
            yield name, reads[name]
