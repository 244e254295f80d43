"""Tells a transform's argument from other views of the same memory.

In `grad(lambda a: sum(a * x))(x)`, the names `a` and `x` share a buffer, and a write through either
shows in both. Yet only `a` is differentiated. So the function gets a view whose `base` is a `Tag`.
Every view that is made from it inherits that base, and so the tag, at no cost to other views.
"""

from collections.abc import Iterator
from itertools import count

from cuelist.engine.runtime.runtime import View

serials = count()


class Tag:
    """Marks the views of one argument for its `owner`. `base` is the base that they had before.

    It is open until the transformed function returns. Later tags have higher serial numbers.
    """

    __slots__ = ("base", "is_open", "owner", "serial")

    def __init__(self, base: object, owner: object) -> None:
        self.base, self.owner, self.serial, self.is_open = base, owner, next(serials), True


def tagged(view: View, owner: object) -> tuple[View, Tag]:
    """Return a view of the same elements with one more tag, and that tag."""
    base = view if view.base is None else view.base
    while isinstance(base, Tag) and not base.is_open:
        base = base.base
    tag = Tag(base, owner)
    return View(view.runtime, view.buffer, view.layout, tag, view.writable), tag


def tags_of(view: View) -> Iterator[Tag]:
    base = view.base
    while isinstance(base, Tag):
        yield base
        base = base.base
