"""Parses the command line, runs a subcommand, and turns each failure into one line."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence

import cuelist as cl
from cuelist._tools.cli import check, info, lab, tutorial

# A subcommand is a module with `add_arguments(parser)`, and `run(arguments)` for the exit code.
# Its docstring is its help.
COMMANDS = {"tutorial": tutorial, "lab": lab, "info": info, "check": check}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(argv)
    except KeyboardInterrupt:
        _complain("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes again as it exits, and would report the closed pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (cl.Error, OSError, MemoryError) as error:
        _complain(str(error) or type(error).__name__)
        return 2 if isinstance(error, cl.ArgumentError) else 1
    except Exception as error:  # a peer library's failure, or a bug
        if sys.flags.dev_mode:
            raise
        _complain(f"{type(error).__name__}: {error} (PYTHONDEVMODE=1 shows the traceback)")
        return 1


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _complain(f"warning: {message}")
            code: int = COMMANDS[arguments.command].run(arguments)
        return code
    finally:
        sys.stdout.flush()


def _parser() -> argparse.ArgumentParser:
    description = (cl.__doc__ or "").partition("\n\n")[0]
    parser = argparse.ArgumentParser(prog="cuelist", description=description)
    parser.add_argument("--version", action="version", version=f"cuelist {cl.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    return parser


def _complain(message: str) -> None:
    print(f"cuelist: {message}", file=sys.stderr)
