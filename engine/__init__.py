"""Recording, fusion, memory, ordering, plans and events. Names no operation."""

if __name__ != "cuelist.engine":
    raise ImportError("Import this folder as cuelist.engine: another name would copy its classes.")
