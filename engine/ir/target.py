"""The facts about a device that lowering may rest on."""

from attrs import frozen


@frozen(cache_hash=True)
class Target:
    """`capability` is 90 for a GPU of compute capability 9.0, and 0 for the CPU."""

    capability: int = 0
    sm_count: int = 0
    shared_bytes: int = 0  # the most that one block may ask for

    # If set, every nest is a phase of one resident kernel, whose blocks have this many threads.
    resident_threads: int = 0

    # Tests and tuning set these.
    forced_route: str = ""  # the start of a route's full name
    allows_dependent_launch: bool = True

    @property
    def is_cpu(self) -> bool:
        return self.capability == 0

    @property
    def has_dependent_launch(self) -> bool:
        return self.capability >= 90 and self.allows_dependent_launch

    @property
    def architecture(self) -> str:
        return "sm_90a" if self.capability == 90 else f"sm_{self.capability}"


# It accepts what an H100 would, and fuses much like one.
CPU = Target(0, 132, 227 * 1024)
