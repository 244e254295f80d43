"""The public functions, grouped by subject. ``cuelist/__init__.py`` gathers their names.

Each one turns its arguments into matrices, and then either records an operation of ``cuelist.ops``
or is written in terms of other public functions, which fusion later merges into few kernels.
"""
