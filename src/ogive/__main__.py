"""Runs the command line as ``python -m ogive``."""

from ogive.cli import main

main()
