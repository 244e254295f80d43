"""Chooses how a loop nest is spread over the GPU's blocks, threads, registers and loops.

It takes a nest and a description of the GPU, and gives a tiling with an estimate of its time. No
kernel is run or timed, so the same nest always gets the same tiling, and adds in the same order.

Read the modules in this order. The first three are enough to follow the search.

1. tiling.py          What is being chosen, with the example that the other modules refer to.
2. structure.py       Groups the nest's axes into dimensions, and says which tilings are legal.
3. search.py          Tries tilings, and keeps the one with the lowest estimate.
4. resource_usage.py  The first half of the estimate: counts instructions, bytes and stalls, with
                      the help of registers.py and traffic.py.
5. cost.py            The second half: turns those counts into microseconds.
6. by_class.py        The entry point, `best_schedule`. Nests of similar sizes share one search,
                      which runs on the nest that representative.py gives.
7. split.py and peeling.py turn one nest into several kernels.
"""
