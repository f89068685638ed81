"""What the cross-validating estimators share: scikit-learn's splitters, scorers and routing."""

from __future__ import annotations

import warnings
from copy import copy
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ogive.design import Array
from ogive.errors import InputError, listing
from ogive.estimators.base import LinearModel
from ogive.glm import Fit, Problem
from ogive.glm.tuning import Fold


class Metadata(NamedTuple):
    """Keyword arguments for the splitter and for the scorer."""

    split: dict[str, Any]
    score: dict[str, Any]


class Searcher(LinearModel):
    """An estimator with `cv` and `scoring` parameters."""

    cv: Any
    scoring: Any

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata goes to the splitter and to the scorer."""
        to_scorer = MethodMapping().add(caller="fit", callee="score")
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if self.scoring is None:
            return router
        return router.add(
            scorer=self._scorer(), method_mapping=to_scorer.add(caller="score", callee="score")
        )

    def _scorer(self) -> Any:
        return check_scoring(self, self.scoring)

    def _route(self, method: str, sample_weight: Any, params: dict[str, Any]) -> Metadata:
        """Sort what was passed to `fit` or `score` by who is to get it."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **params)
            score = weights if self.scoring is None else routed.scorer.score
            return Metadata(routed.splitter.split if method == "fit" else {}, score)
        if unknown := params.keys() - ({"groups"} if method == "fit" else set()):
            raise InputError(
                f"Passing {listing(sorted(unknown))} to {method} is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config can set."
            )
        return Metadata(params, weights)

    def _folds(self, cv: Any, problem: Problem, X: Any, y: Any, metadata: Metadata) -> list[Fold]:
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        everything = np.arange(problem.rows)
        splits = splitter.split(X if hasattr(X, "shape") else everything, y, **metadata.split)
        return [Fold(problem, everything[train], everything[test]) for train, test in splits]

    def _warn_of_folds(self, converged: Array) -> None:
        """Say so if the choice of penalty rests on fits that fell short."""
        if not converged.all():
            warnings.warn(
                f"{type(self).__name__} failed to converge in {np.sum(~converged)} of the "
                f"{converged.size} fits that it compared, so their scores may be off.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _judge(
        self,
        scorer: Any,
        stand_in: LinearModel,
        fits: list[Fit],
        fold: Fold,
        X: Any,
        y: Array,
        metadata: Metadata,
    ) -> list[float]:
        """Run a scorer on a fold's held-out rows, for each fit in turn."""
        for name in ("classes_", "n_features_in_", "feature_names_in_", "_layout"):
            if name in self.__dict__:
                setattr(stand_in, name, getattr(self, name))
        offset = fold.held_out.offset
        stand_in = with_offset(stand_in, None if offset is None else offset.T)
        rows = _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, fold.rows)
        extra = {
            name: np.asarray(value)[fold.rows] if np.shape(value)[:1] == y.shape[:1] else value
            for name, value in metadata.score.items()
        }
        scores = []
        for fit in fits:
            coef = self._in_frame_order(fit.coef)
            stand_in.coef_ = coef[0] if y.ndim == 1 and not is_classifier(self) else coef
            stand_in.intercept_ = fit.intercept
            scores.append(scorer(stand_in, rows, y[fold.rows], **extra))
        return scores


def with_offset(model: Any, offset: Any) -> Any:
    """Return a model that adds this offset unasked, since scorers pass only X."""
    if offset is not None:
        model = copy(model)
        model._score = lambda X, _, finish: LinearModel._score(model, X, offset, finish)
    return model


def knowing_classes(scorer: Any, classes: Array) -> Any:
    """Tell a scorer's metric all the classes, since a fold's held-out rows may lack some."""
    takes = signature(scorer._score_func).parameters if hasattr(scorer, "_score_func") else ()
    if "labels" not in takes:
        return scorer
    positive = {"pos_label": classes[1]} if len(classes) == 2 and "pos_label" in takes else {}
    scorer = copy(scorer)
    scorer._kwargs = {"labels": classes, **positive, **scorer._kwargs}
    return scorer
