"""The derivative of each operation: one module for each family, gathered in `table`.

A rule takes the cotangents of a step's results, and gives those of its operands. It records
ordinary operations, so its work fuses like any other, and can be differentiated again. The rules
lie above all the families because they cross them: that of a gather is a scatter-add, and that of a
product of elements is a scan.

As in PyTorch, the cotangent of a complex number is dL/dre + i dL/dim. So a view of its parts has
the same view of its cotangent, and a holomorphic function multiplies by its conjugated derivative.

Read `tensor`, which gives views operators, and `rule`. The other modules are independent.
"""
