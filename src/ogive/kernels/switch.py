"""When compiled passes take over from plain array code."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from ogive.errors import check_choice

# Numba and its cache load in about this many seconds. The switch is made once kernels would have
# saved as much, which costs at most twice the best choice in hindsight (the ski-rental rule).
LOADING_SECONDS = 0.5
# The threshold instead if no cache can be written, so that every process must compile.
COMPILING_SECONDS = 8


class Switch:
    """Whether this process runs compiled passes. Once it does, it always will.

    Savings are estimated from the sizes of the problems, never read from a clock, so a program
    switches at the same fit in every run.
    """

    def __init__(self) -> None:
        self.set(os.environ.get("OGIVE_COMPILE") or "auto")

    def set(self, mode: str) -> None:
        """Begin afresh, to compile "always", "never", or by the "auto" rule."""
        check_choice("OGIVE_COMPILE", mode, ("auto", "always", "never"))
        self.on, self._automatic, self._saved = mode == "always", mode == "auto", 0.0

    def consider(self, seconds: float) -> None:
        """Count what compiled passes would save on work that is about to begin."""
        self._saved += seconds
        if self._automatic and not self.on and self._saved >= LOADING_SECONDS:
            self.on = self._saved >= COMPILING_SECONDS or load("jit").can_cache()


compiled = Switch()


@cache
def load(name: str) -> Any:
    """Return a module of this package, loading Numba if nothing has yet."""
    return import_module(f"ogive.kernels.{name}")
