"""A problem: the data, the model, and the way in which ogive is asked to fit it."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from benchmarks.campaign.objective import Objective


@dataclass
class Problem:
    about: str  # What the data is, in a few words.
    X: np.ndarray | sp.csr_array  # Doubles, each of which `storage` holds exactly.
    y: np.ndarray  # Numbers, shares, or classes counted from zero.
    loss: str  # "linear", "binary", "shares", "softmax" or "ovr"
    lam: float = 1.0
    l1_ratio: float = 0.0
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    options: dict = field(default_factory=dict)  # More parameters for the estimator.
    storage: str = "plain"  # A key of `fitting.STORAGES`.
    route: str = "fit"  # "fit", "warm start", "path" or "file"
    levels: int = 0  # How many of X's last columns are the levels of one factor.

    def __str__(self):
        rows, columns = self.X.shape
        outputs = self.targets().shape[1]
        words = [
            f"{rows}×{columns} {self.about}",
            self.loss + (f" of {outputs}" if outputs > 1 else ""),
            f"C={1 / self.lam:.3g} l1_ratio={self.l1_ratio:g}" if self.lam else "no penalty",
            *(name for name in ("weight", "offset") if getattr(self, name) is not None),
            *(
                name if np.ndim(value) else f"{name}={value}"
                for name, value in self.options.items()
            ),
            *(word for word in (self.storage, self.route) if word not in ("plain", "fit")),
        ]
        return ", ".join(words)

    def targets(self):
        if self.loss in ("softmax", "ovr"):
            return np.eye(self.y.max() + 1)[self.y]
        return self.y.reshape(len(self.y), -1).astype(float)

    def objectives(self, lam):
        """The cost at strength `lam`. Each target, or class against the rest, has its own."""
        target, (rows, columns) = self.targets(), self.X.shape
        weight = np.ones(rows) if self.weight is None else self.weight
        offset = np.zeros(target.shape) if self.offset is None else self.offset.reshape(rows, -1)
        kept = weight > 0

        def each_column(name, default, of_intercept):
            return np.r_[np.broadcast_to(self.options.get(name, default), columns), of_intercept]

        strength = lam * each_column("penalty_factor", 1.0, 0.0)
        parts = [slice(None)] if self.loss == "softmax" else np.arange(target.shape[1])[:, None]
        return [
            Objective(
                loss=self.loss if self.loss in ("linear", "softmax") else "binary",
                X=self.X[kept],
                target=target[kept][:, part],
                weight=weight[kept],
                offset=offset[kept][:, part],
                l1=strength * self.l1_ratio,
                l2=strength * (1 - self.l1_ratio),
                lower=each_column("lower_bounds", -np.inf, -np.inf),
                upper=each_column("upper_bounds", np.inf, np.inf),
                intercept=self.options.get("fit_intercept", True),
            )
            for part in parts
        ]
