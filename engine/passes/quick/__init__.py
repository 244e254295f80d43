"""The quick planner, for work outside captures and `jit`. It takes microseconds for each step.

It has no cost model and no search, and uses generic kernels, which take their sizes and strides as
parameters. Read `trees`, which fuses steps into expression trees, and then `planner`, which makes a
call of each tree and places the temporaries. The output is described in `engine/ir/chain.py`.

These loops run for every new batch of a plain script, so they use flat lists of integers and plain
tuples where the full planner would use classes.
"""
