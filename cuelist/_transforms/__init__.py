"""The public transforms: gradients, and control flow on the device.

They take trees of the user's apart into views, and leave the work to `ops/gradients` and `ops/loop`.
"""
