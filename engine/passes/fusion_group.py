"""A group while it is being formed, and the rules for what may join it."""

from math import prod
from typing import NamedTuple

from cuelist.engine.ir.formula import ELEMENT_WISE, without_first_axis
from cuelist.engine.ir.operation import Command, Region, Role
from cuelist.engine.layout import Layout, Shape

# These bound the size of a generated kernel, and so its compile time and its registers.
MAX_CODE_SIZE = 48
MAX_LOADS = 12
MAX_CODE_SIZE_IN_EPILOGUE = 24
MAX_LOADS_IN_EPILOGUE = 6


class Access(NamedTuple):
    """`own_element` means that the thread for each point touches that point's element alone."""

    region: Region
    written: bool
    own_element: bool


def domain_of(command: Command) -> Shape | None:
    """The points over which `command` shares work with others, without axes of size 1."""
    role = command.operation.role
    if role is Role.OPAQUE:
        return None
    layout = (command.reads if role is Role.TAKES_PROLOGUE else command.writes)[0].layout
    return (without_first_axis(layout) if role is Role.SCATTER else layout).squeeze().shape


def accesses_of(command: Command) -> list[Access]:
    role = command.operation.role
    own_write = role in (Role.POINTWISE, Role.GATHER, Role.TAKES_EPILOGUE)
    accesses = [
        Access(Region(s, layout.squeeze()), True, own_write) for s, layout in command.writes
    ]
    for number, (slot, layout) in enumerate(command.reads):
        own = role not in (Role.TAKES_EPILOGUE, Role.OPAQUE) and (
            role is not Role.GATHER or number > 0
        )
        accesses.append(Access(Region(slot, layout.squeeze()), False, own))
    return accesses


def _addressed_layouts(command: Command) -> list[Layout]:
    """The layouts that generated code addresses for `command`."""
    role = command.operation.role
    writes = [region.layout for region in command.writes]
    reads = [] if role is Role.TAKES_EPILOGUE else [region.layout for region in command.reads]
    if role is Role.GATHER:
        reads[0] = without_first_axis(reads[0])
    elif role is Role.SCATTER:
        writes[0] = without_first_axis(writes[0])
    return writes + reads


class FusionGroup:
    """Commands are added from the program's last to its first."""

    def __init__(self, domain: Shape | None) -> None:
        self.domain = domain
        self.anchor: Command | None = None
        self.commands: list[Command] = []
        self._code_size = 0
        self._accesses: dict[int, list[Access]] = {}
        self._loads: set[Region] = set()

    def add(self, command: Command, accesses: list[Access]) -> None:
        self.commands.append(command)
        self._code_size += command.operation.code_size
        if command.operation.role not in ELEMENT_WISE:
            self.anchor = command
        self._loads = self._loads_with(accesses)
        for access in accesses:
            self._accesses.setdefault(access.region.slot, []).append(access)

    def replace_anchor(self, command: Command) -> None:
        self.commands = [command if old is self.anchor else old for old in self.commands]
        self.anchor = command
        for access in accesses_of(command):
            self._accesses.setdefault(access.region.slot, []).append(access)

    def touches(self, slot: int) -> bool:
        return slot in self._accesses

    def accepts(self, command: Command, accesses: list[Access]) -> bool:
        """Whether `command`, which has this group's domain, can join."""
        if command.operation.role not in ELEMENT_WISE and self.anchor:
            return False
        return self._has_room(command, accesses) and not self.races_with(accesses)

    def can_repeat_per_point(self, command: Command, accesses: list[Access]) -> bool:
        """Whether every point can compute for itself the one value that `command` gives."""
        result, *inputs = accesses
        uses = self._accesses.get(result.region.slot, [])
        return (
            self.domain is not None
            and all(use.own_element and not use.written for use in uses)
            and all(use.region.layout.span == result.region.layout.span for use in uses)
            and self._has_room(command, accesses)
            and not self.races_with([access._replace(own_element=False) for access in inputs])
        )

    def races_with(self, accesses: list[Access]) -> bool:
        """Whether one thread could touch an element that another thread writes."""
        return any(
            (new.written or old.written)
            and not (new.own_element and old.own_element and new.region == old.region)
            and new.region.layout.overlaps(old.region.layout)
            for new in accesses
            for old in self._accesses.get(new.region.slot, ())
        )

    def _loads_with(self, accesses: list[Access]) -> set[Region]:
        """The loads that take registers. One value for all points takes next to none."""
        loads = self._loads - {access.region for access in accesses if access.written}
        read = [a.region for a in accesses if a.own_element and not a.written]
        return loads | {region for region in read if any(region.layout.strides)}

    def _has_room(self, command: Command, accesses: list[Access]) -> bool:
        count = self._code_size + command.operation.code_size
        loads = len(self._loads_with(accesses))
        anchor = self.anchor or command
        if anchor.operation.role is not Role.TAKES_EPILOGUE:
            return count <= MAX_CODE_SIZE and loads <= MAX_LOADS
        if count > MAX_CODE_SIZE_IN_EPILOGUE or loads > MAX_LOADS_IN_EPILOGUE:
            return False
        grid = anchor.operation.result_grid(anchor)
        unchecked = [command] if self.anchor else [command, *self.commands]
        return all(
            layout.size != prod(grid) or layout.reshape(grid) is not None
            for member in unchecked
            for layout in _addressed_layouts(member)
        )
