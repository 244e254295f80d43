"""Runs a graph whose sizes are symbolic on a plan that was made for a whole class of sizes.

Each symbolic axis is padded to the *capacity* of its class. A batch of 16 x 70 tokens runs on the
plan for 16 x 96: the inputs are copied into padded buffers, the plan runs, and the results are
copied out at their true sizes. The plan reads the true sizes from device memory.

Padding may hold anything, even NaN. Most operators never mix it with true elements. Those that
would, such as a sum over the tokens, have a rule that masks it first.

Read the modules in this order:

    axes         what each axis is made of, and its capacity
    masking      the building blocks of the rules
    calls        one operator with its padded operands, as a rule sees it
    rules, views, indexing
                 the rule of each operator
    box_copies   the kernel that copies tensors into and out of their padding
    staging      those copies, for one segment
    saved        the forward pass hands values to the backward pass with their padding
"""
