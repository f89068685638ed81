"""Loops that Numba compiles, and the rule for when they take over from plain array code.

Only this module, `switch` and `rowwise` can be imported without loading Numba.
"""

from ogive.kernels.switch import compiled, load

__all__ = ["compiled", "load"]
