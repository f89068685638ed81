"""Costs with kinks: an L1 penalty, or bounds on the coefficients."""
