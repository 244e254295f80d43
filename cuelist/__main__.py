"""`python -m cuelist` is the `cuelist` command."""

from cuelist._tools.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
