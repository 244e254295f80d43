"""The compiler: passes that turn a recorded program into a schedule of launches.

Read `engine/ir` first, for the data. Then start at `pipeline`, which runs the full planner's passes
in this order:

1. `in_place_updates` removes a copy that is updated and copied back, `common_subexpressions`
   removes commands that repeat an earlier one, and `operand_copies` adds copies with aligned rows.
2. `simplification` removes dead commands, fuses prologues, and decomposes compound operations.
3. `double_buffering` gives a second buffer to a matrix that stencils update in place.
4. `fusion/` gathers commands into groups, one for each kernel. Those of clipping and of an
   optimiser's step come from `independent_totals` and `independent_updates` instead.
5. `horizontal_fusion` lets independent groups share a launch.
6. `lowering` asks each group's operation for its launches.
7. `hoisting` moves launches up if that frees large temporaries sooner.
8. `ordering` finds the dependencies between launches, and places temporaries with `arena`.

Several of them use `slots`, which tells temporaries from kept buffers, and `hazards`, which finds
dependencies through memory. `quick/` is a separate and much simpler planner, for work that is not
worth these passes. `engine/runtime/tiers.py` chooses between the two.
"""
