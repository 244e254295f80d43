"""Fusion: gathers a program's commands into groups, each of which runs as one kernel.

Read `engine/ir/nest.py` and `engine/ir/group.py` first, and then:

1. `fuser`: the algorithm, with an example. It goes backwards, and inlines or stores each result.
2. `fusible`: how an operation adds its nodes to a nest.
3. `partial_group`: what is *legal*. It adds a command to a group, or says why it cannot. It uses
   `index_maps` to see through views, and `canonicalization` to turn its nodes into a `Nest`.
4. `producers`: a prediction of what will be inlined after a command, which estimates need.
5. `profitability`: what is *quicker*. It uses `heuristics` for the clear cases, `roofline` for
   estimates in closed form, and `decision_keys` to cache its answers.
"""
