"""The data that the compiler's passes hand to each other. Nothing here transforms a program.

Read the modules in the order in which a program goes through them:

1. `operation`: one recorded operation and its operands (`Step`, `Command`, `Region`).
2. `program`: a whole recording, which is the input of the full planner.
3. `affine` and `nest`: loop nests, the form that fused work takes.
4. `group`: the commands that fusion has assigned to one kernel.
5. `launch` and `schedule`: kernel calls and their dependencies, which a device runs.

`chain` is what the quick planner gives instead of a schedule. `target` and `machine` describe the
device, and `size_classes` lets similar sizes share a tuning decision.

The IR holds no addresses. A program refers to each buffer by a number, its *slot*, and to each
Python number among its operands, a *scalar*, by a number too. Both get their values at launch, so
one compiled program serves any buffers and any scalars. The IR is not in SSA form: a slot can be
written many times and in parts, as by `x[0] = 1`.
"""
