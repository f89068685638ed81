"""Approximations to the Hessian. They only propose steps, so a poor one costs only time."""
