"""Reverse-mode differentiation of recorded steps, with writes in place and views that alias.

While a function runs, a tape notes each step that depends on the argument, and keeps the values
that its rule will need. The backward pass then visits those steps in reverse. Each buffer has a
*shadow*, which holds the cotangents of its elements. A step takes the shadow of what it wrote,
which clears it, and adds to the shadows of what it read. For `y = x * x; y[0] = 0; sum(y)`:

    sum         adds 1 to all of y
    y[0] = 0    takes y[0], and has no operand to give it to
    multiply    takes all of y, which is now (0, 1, 1, ...), and adds that times x to x, twice

All of that is recorded as ordinary operations. Read in this order:

    tape          which values vary, the nodes for steps, and the backward sweep
    saved         keeps a value, and copies it only before a write would destroy it
    shadows       cotangents as lists of pieces, so that pure code needs no zeros and no updates
    boxes         the geometry of those pieces
    recompute     checkpoints: the backward pass replays a transcript under a tape of its own
    loops         the same for each turn of a loop, from a bounded number of stored states
    pullback      the tape that handles all constructs, and the entry point

The rules are in `ops/derivatives`.
"""
