"""What each operation means, and how it lowers to launches."""

if __name__ != "cuelist.ops":
    raise ImportError("Import this folder as cuelist.ops: another name would copy its classes.")
