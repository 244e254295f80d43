"""How a nest is spread over blocks, threads, registers and loops, and which way is quickest."""
