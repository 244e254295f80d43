"""What all transforms share. Read `engine/runtime/transforms.py` first, and then:

    markers       steps that mean something to a transform or a pass, and are otherwise plain
    constructs    checkpoints, custom rules and library calls, as transforms see them
    tags          how a transform tells its argument from other views of the same memory
    transcript    a function's steps with their types, which can be recorded again
    writes        the smallest transform, which only notes the buffers that are written

A loop is a construct too, in `ops/loop`. The gradient itself is in `ops/gradients`.
"""
