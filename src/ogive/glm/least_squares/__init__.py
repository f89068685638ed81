"""Least squares with a quadratic penalty, solved directly."""
