"""The cost as a solver works on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ogive.errors import InputError, check_choice
from ogive.plot import style
from ogive.plot.inputs import table_model
from ogive.tables.table import Floats

_ROUNDING = 1e-14  # A smaller share of the cost is noise.


def convergence(
    runs: Any, *, by: str = "iteration", optimum: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the cost J at each step of one or more runs. A run whose cost rose is marked diverged.

    Parameters
    ----------
    runs : one run, a dict of names to runs, or the result of `ogive.compare`
        A run is a fitted estimator, a Model, the result of `ogive.minimize`, or a list of costs.
    by : {"iteration", "evaluation"}, default "iteration"
        What to count. Only `ogive.compare` records evaluations.
    optimum : float, optional
        The least cost. If it is known, the distance above it is drawn on a log scale, which
        shows each method's rate. `ogive.compare` supplies it.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If a run has no history of costs, or no count of evaluations when that is asked for.
    """
    check_choice("by", by, ("iteration", "evaluation"))
    if hasattr(runs, "runs"):
        optimum = runs.optimum if optimum is None else optimum
        runs = {run.name: run for run in runs.runs}
    elif not isinstance(runs, Mapping) or "history" in runs:
        runs = {"": runs}
    histories = [_history(run) for run in runs.values()]
    if by == "evaluation" and not all(hasattr(run, "evaluations") for run in runs.values()):
        raise InputError("Only the runs of ogive.compare count their evaluations.")
    ax, entries = style.axes(ax), []
    heights, ceiling = _heights(histories, optimum)
    for at, (name, run) in enumerate(runs.items()):
        steps = run.evaluations if by == "evaluation" else np.arange(len(heights[at]))
        diverged = getattr(run, "diverged", not histories[at][-1] <= histories[at][0])
        line = _draw_run(ax, np.asarray(steps), heights[at], ceiling, diverged, style.series(at))
        words = style.short(name), "diverged" if diverged else ""
        entries.append((line, ": ".join(filter(None, words))))
    _scale(ax, heights, ceiling, optimum is not None)
    if any(words for _, words in entries):
        style.legend(ax, entries)
    across = "Iteration" if by == "iteration" else "Evaluations of the cost and gradient"
    return style.label(
        ax, f"Cost by {by}", across, "Cost J" if optimum is None else "Cost above the optimum"
    )


def _history(run: Any) -> Floats:
    model = table_model(run)
    last = model.summary if model else run[-1] if hasattr(run, "steps") else run
    costs = np.asarray(getattr(last, "history_", getattr(last, "history", last)))
    if costs.dtype.kind not in "iuf" or costs.squeeze().ndim > 1 or not costs.size:
        raise InputError(f"This {type(run).__name__} holds no history of costs from a fit.")
    return costs.ravel().astype(float)


def _heights(histories: list[Floats], optimum: float | None) -> tuple[list[Floats], float]:
    """Return what to draw, and the height at which a runaway cost leaves the figure."""
    start = max(each[0] for each in histories)
    if optimum is None:
        fall = start - min(np.nanmin(each) for each in histories)
        rises = any((each > start).any() for each in histories)
        return histories, start + (0.5 if rises else 0.05) * (fall or abs(start) or 1)
    floor = _ROUNDING * (abs(start) or 1)
    ceiling = 100 * max(start - optimum, floor)
    return [np.maximum(each - optimum, floor) for each in histories], ceiling


def _draw_run(
    ax: Axes, steps: Any, heights: Floats, ceiling: float, diverged: bool, look: Any
) -> Any:
    """Draw one run. One that diverged ends in a cross, where it stops or leaves the figure."""
    if diverged:
        end = np.append(~(heights[:-1] <= ceiling), True).argmax()
        steps, heights = steps[: end + 1], np.fmin(heights[: end + 1], ceiling)
        look |= {"marker": "X", "markevery": [-1], "markersize": 8}
        look |= {"clip_on": False, "linewidth": 1}
    elif len(steps) <= 30:
        look |= {"marker": "o", "markersize": 3}
    return ax.plot(steps, heights, **look)[0]


def _scale(ax: Axes, heights: list[Floats], ceiling: float, logs: bool) -> None:
    if logs:
        style.logarithmic(ax.yaxis)
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_ylim(min(np.nanmin(each) for each in heights) / 3, ceiling)
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ax.set_ylim(top=ceiling)
    ax.set_xlim(0, max(1, ax.get_xlim()[1]))
