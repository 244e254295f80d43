"""`vmap`: runs a function that was written for one example on a whole batch. Read in this order:

batch       the stand-ins that the function sees, and the memory behind them
step        a step with its operands lifted to the batch, and the fallback for any operation
rules       what each step becomes for the batch
searches    the longer rules: searching, interpolating, correlating and compacting
draws       which random draws differ between examples
loops       loops, and the selection for a condition that differs between examples
mapper      the transform itself, and its handling of constructs
"""
