"""Fits that are checked by the campaign's judge."""

from benchmarks.campaign import fit, judge


def assert_optimal(problem):
    """Fit a problem through the public names, and return its slopes above its intercepts."""
    (answer,), _ = fit(problem)
    ruling = judge(problem, answer)
    assert answer.converged and ruling.verdict == "ok", ruling.reason
    return answer.point
