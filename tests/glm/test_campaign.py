"""A quick part of the campaign in `benchmarks/campaign`, and checks on its judge."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize
from scipy.special import expit
from sklearn.linear_model import LassoLars

from benchmarks.campaign import build, judge
from benchmarks.campaign.fitting import Answer, as_point
from benchmarks.campaign.problem import Problem
from benchmarks.campaign.rival import descend
from benchmarks.campaign.runner import run, run_all
from benchmarks.campaign.separation import separated
from ogive.kernels import compiled
from tests.oracle import logistic_optimum, table

MOST_CELLS = 20_000  # Of X, times the outputs. Larger problems are left to the whole campaign.
# Wide problems that are quick to judge, of every loss and penalty.
WIDE = [3, 4, 9, 11, 14, 24, 29, 30, 36, 37, 43, 44, 48, 50, 54, 56, 61, 68, 69]


def is_small(name):
    problem = build(name)
    return np.prod(problem.X.shape) * problem.targets().shape[1] <= MOST_CELLS


def bad_verdicts(names):
    return "\n".join(str(result) for result in map(run, names) if result.verdict != "ok")


def half(items):
    """Return this path's half of some problems. The whole campaign runs each on both."""
    return items[int(compiled.on) :: 2]


@pytest.mark.parametrize("first", range(0, 300, 50))
@pytest.mark.usefixtures("both_paths")
def test_generated_problems(first):
    names = [f"generated-0-{index}" for index in range(first, first + 50)]
    assert not bad_verdicts(filter(is_small, half(names)))


@pytest.mark.usefixtures("both_paths")
def test_real_tables():
    assert not bad_verdicts(filter(is_small, [f"tables-0-{index}" for index in range(0, 230, 5)]))


@pytest.mark.usefixtures("both_paths")
def test_real_wide_data():
    assert not bad_verdicts(f"wide-0-{index}" for index in half(WIDE))


def test_an_id_always_gives_the_same_problem():
    first, second, other = (build(f"generated-{seed}-7") for seed in (1, 1, 2))
    assert np.array_equal(first.y, second.y) and str(first) == str(second) != str(other)


def test_a_fit_that_overruns_its_limit_is_stuck():
    (result,) = run_all(["generated-0-5"], jobs=1, limit=0)
    assert result.verdict == "stuck" and result.reason.startswith("time limit")


def solved(kind):
    """A problem, and its optimum from a solver that is neither ogive's nor the judge's."""
    if kind in ("binary", "softmax"):
        X, y = table(classes=2 if kind == "binary" else 4)
        return Problem(kind, X, y, kind), as_point(*logistic_optimum(X, y)[1:])
    if kind == "lasso":
        X, y = table(rows=30, columns=60, classes=0, wild=False)
        lars = LassoLars(0.1 / len(y)).fit(X, y)
        return Problem(kind, X, y, "linear", 0.1, 1.0), as_point(lars.coef_, lars.intercept_)

    X, y = table(classes=0, wild=False)
    design, bounds = np.c_[X, np.ones(len(y))], [(0.1, 0.5)] * 5 + [(-np.inf, np.inf)]
    options = {"lower_bounds": 0.1, "upper_bounds": 0.5}
    if kind == "bounds":
        point = lsq_linear(design, y, np.transpose(bounds), "bvls").x.clip(*np.transpose(bounds))
        return Problem(kind, X, y, "linear", 0.0, options=options), point[:, None]

    shares = expit(y)

    def cost(point):
        scores = design @ point
        return np.sum(np.logaddexp(0, scores) - shares * scores), (expit(scores) - shares) @ design

    point = minimize(cost, np.full(6, 0.3), jac=True, bounds=bounds, tol=1e-15).x
    return Problem(kind, X, shares, "shares", 0.0, options=options), point[:, None]


KINDS = ["binary", "softmax", "lasso", "bounds", "shares"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_rival_reaches_the_optimum_from_scratch(kind):
    problem, optimum = solved(kind)
    (objective,) = problem.objectives(problem.lam)
    found, finished = descend(objective, objective.origin(), seconds=30)
    assert finished and abs(objective.cost(found) / objective.cost(optimum) - 1) < 1e-11


@pytest.mark.parametrize("kind", KINDS)
def test_the_judge_flags_a_perturbed_fit(kind):
    problem, optimum = solved(kind)
    (objective,) = problem.objectives(problem.lam)
    noise = np.random.default_rng(0).normal(size=optimum.shape)

    def ruling(gap, converged=True, reported=1e-8):
        """The ruling on a point near the optimum, with just over this gap."""
        for share in np.geomspace(1e-13, 1, 200):
            point = objective.clip(optimum * (1 + share * noise))
            if objective.cost(point) >= objective.cost(optimum) * (1 + gap):
                found = judge(problem, Answer(problem.lam, point, converged, reported))
                return found.verdict, found.reason.split(":")[0]
        raise AssertionError("no point is so far from the optimum")

    assert ruling(5e-9) == ("ok", "")
    assert ruling(2e-8) == ("false", "not the optimum")
    assert ruling(5e-9, reported=1e-9) == ("false", "gap understated")
    assert ruling(1e-4, converged=False) == ("stuck", "unconverged")


def test_the_judge_flags_a_broken_bound():
    problem, point = solved("bounds")
    point[0] = np.nextafter(0.1, 0)
    assert "bounds" in judge(problem, Answer(0.0, point, True, 0.0)).reason


def test_the_judge_finds_separation_only_where_a_coefficient_is_free_to_grow():
    X, y = table()
    problem = Problem("a rare column", np.c_[X, (y == 1) & (np.arange(len(y)) < 9)], y, "binary")

    def is_separated(lam, **options):
        return separated(replace(problem, options=options).objectives(lam)[0])

    assert is_separated(0.0) and is_separated(0.0, lower_bounds=0)
    assert is_separated(1.0, penalty_factor=[1, 1, 1, 1, 1, 0])
    assert is_separated(1.0, penalty_factor=[0, 0, 0, 0, 0, 1]) is False
    assert is_separated(0.0, upper_bounds=3) is False
    answer = Answer(0.0, np.zeros((7, 1)), True, 0.0)
    assert judge(problem, answer).verdict == "false"
    assert judge(problem, replace(answer, converged=False)).verdict == "ok"


@pytest.mark.usefixtures("both_paths")
def test_a_nearly_singular_program_for_separation_is_solved():
    assert not bad_verdicts(["generated-5-472", "generated-7-2061"])


def test_a_near_copy_is_not_dropped_in_the_place_of_an_alias():
    assert not bad_verdicts(["generated-7-3140"])


def test_separation_is_found_beside_wild_cells_and_near_copies():
    assert not bad_verdicts(["generated-10-289", "generated-10-966", "generated-11-1829"])
