"""Tracks work that has been started: whether it has ended, and whether it failed.

The device runs behind the host. So an error that a kernel finds, such as a bad index, is known only
long after the line that caused it, and memory can be released only some time after its last use was
started. Read the modules in this order:

    event            what a submit returns to the user
    timeline         starts work, waits for it, and collects the device's error reports
    deferred_errors  decides which wait, in which thread, raises each error
    failed_results   finds the elements that depend on failed work, so that reading them raises
"""
