"""The command line: arguments in, text out. Each command has a file, and is registered in `app`."""

from ogive.cli.app import main

__all__ = ["main"]
