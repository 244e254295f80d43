"""The public transforms: gradients, and control flow on the device.

They take the user's trees apart into views, and leave the work to `ops/gradients` and `ops/loop`.
"""
