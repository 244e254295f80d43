"""One engine's state: the work that it has recorded, its memory, and its compiled programs.

Operations are not run when they are called. Each is recorded as a *step*, together with the buffers
of its operands. The runtime later has the steps planned and compiled, gives the buffers addresses,
and starts the result. `engine.sync` then tracks the started work.

Read these first:

    storage           buffers, and the views that users hold of them
    runtime           `Runtime`, which owns all the rest: how a step is recorded and submitted

*Plain work* is whatever is recorded outside a capture, `jit` or a loop body. It goes through:

    step_list         the list of recorded steps
    pending           when that list is submitted, and what happens if a step cannot run
    cuts              where a long list is cut into batches
    tiers             which planner, the quick or the full one, takes a batch

A capture, a `jit` trace or a part of a PyTorch graph is recorded separately, and compiled once:

    recording         the steps of one such function
    routine           their compiled form, which gets its arguments' addresses at each call
    replay            a routine whose addresses are all fixed, as behind a `Plan`

Both paths share the way to the full planner:

    binding           separates the program, which is the cache key, from the addresses
    overlaps          groups ranges of bytes that overlap
    program_cache     compiled programs in memory
    stored_schedules  planned schedules on disk

The remaining modules can be read in any order:

    transforms        how `grad` and the like see the steps before they are recorded
    pool              the caching allocator
    transfer          copies to and from the host
    external_memory   memory that is shared with other libraries
    registry          the open engines, and what happens to them at fork and at exit

Two rules explain much of the code. One lock, `Runtime.lock`, guards all of this state. And Ctrl-C
must leave the state consistent: CPython raises KeyboardInterrupt only around a call or at a loop's
back edge, so updates that belong together are written with neither between them.
"""
