"""A fitted study: all that the answers to a reader's questions are worked out from."""

from typing import NamedTuple, NoReturn

from ogive.errors import InputError
from ogive.inference.estimate import Estimate
from ogive.inference.responses import Response, response_of
from ogive.inference.study import Method, Study
from ogive.inference.wald import Uncertainty


class Analysis(NamedTuple):
    """A study and its method, the estimate, and how far that is to be trusted."""

    study: Study
    method: Method
    fit: Estimate
    spread: Uncertainty

    @property
    def response(self) -> Response:
        """What the scores predict."""
        return response_of(self.study.problem.family)

    def require_levels(self, what: str) -> None:
        """Refuse what needs a row's own risk, which a matched study does not estimate."""
        if self.study.matching:
            self.refuse(what, "a matched study estimates only odds ratios within its sets")

    def refuse(self, what: str, reason: str) -> NoReturn:
        """Say why a question has no answer for this model."""
        raise InputError(f"This model has no {what}: {reason}.")
