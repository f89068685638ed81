"""Standard errors, intervals, tests and marginal effects of unpenalised models."""

from ogive.inference.goodness import Statistics
from ogive.inference.result import Inference
from ogive.inference.study import Method, Rows, Study

__all__ = ["Inference", "Method", "Rows", "Statistics", "Study"]
