"""The device that a program is compiled for."""

from attrs import frozen


@frozen(cache_hash=True)
class Target:
    """All that the passes may know of a device. It is plain data, so planning needs no GPU.

    `capability` is 90 for a GPU of compute capability 9.0, and 0 for the CPU.
    """

    capability: int = 0
    sm_count: int = 0
    shared_bytes: int = 0  # the most that one block may ask for

    # Set while planning the body of a loop that runs as one resident (persistent) kernel. Each nest
    # is then a phase of that kernel, and must use blocks of this many threads.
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


# The CPU has an H100's limits, so that it accepts the same programs and fuses them much alike.
CPU = Target(0, 132, 227 * 1024)
