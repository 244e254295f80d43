"""Attention as one operation, softmax(q @ k.T * scale + mask) @ v, which never stores the scores.

Every kernel walks through the keys with an online softmax: it keeps each query's running maximum
score, the total of its weights and its weighted sums, and rescales them when the maximum rises.

For example, take one bfloat16 query for each of 32 heads, against a cache of 8 heads and 4096 keys.
On an H100 its route is "decode". `attention_decode` shares the keys among 16 blocks for each group
of four heads, and `attention_join` combines their partial results.

Read in this order:

1. `record` checks a call, and brings the operands to [batch, heads, tokens, dim].
2. `operation` is the recorded operation, and `problem` names its operands and sizes.
3. `meaning` computes it in NumPy, and `dropout` decides which weights are dropped.
4. `cuda` picks a route, which is a kernel with one configuration. `routes/` has them.
5. `emitter` builds the parameters and launches that all routes share.

The backward pass has modules of its own:

6. `backward` records it, and has its formulas.
7. `backward_meaning` computes it in NumPy.
8. `backward_cuda` emits its kernels for Hopper, in the tilings that `backward_tilings` picks.
9. `composed` builds it from ordinary operations, for all that those kernels do not cover.
"""
