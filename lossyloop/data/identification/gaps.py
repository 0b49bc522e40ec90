"""A log as the estimator takes it. Unlike the loop's own record, it may lack inputs too."""

from collections.abc import Sequence

import numpy as np

from lossyloop.controller.estimation.identification import Record
from lossyloop.controller.estimation.model import Model, regressors
from lossyloop.core.arrays import Matrix, Vector

PAUSE = 20  # ticks with no input, after which nothing is assumed of the plant's state
MAX_BREAKS = 20  # each adds columns to the search; further pauses count as gaps


class LogRecord(Record):
    """A missing input takes its last value, and the filter takes the error in that for noise."""

    def __init__(
        self,
        y: Matrix,
        u: Matrix,
        start: int = 0,
        before: Vector | None = None,
        jumps: Sequence[int] = (),
    ) -> None:
        """`jumps` are ticks at which the load changed."""
        filled, self._variances = np.nan_to_num(u), np.zeros(u.shape)
        self._given, resumed = (y, u, start, before, jumps), set[int]()
        for j in np.flatnonzero(np.isnan(u).any(axis=0) & np.isfinite(u).any(axis=0)):
            known, missing = np.flatnonzero(np.isfinite(u[:, j])), np.flatnonzero(np.isnan(u[:, j]))
            places = np.searchsorted(known, missing)
            last, following = (known.take(places + side, mode="clip") for side in (-1, 0))
            filled[missing, j] = u[last, j]
            # An input that mostly stands still, and is the same after a gap, did not move in it.
            usual = 2 * np.median(np.diff(u[known, j], prepend=u[known[0], j]) ** 2)
            self._variances[missing, j] = np.maximum((u[following, j] - u[last, j]) ** 2, usual)
            resumed |= set(following[following - last > PAUSE].tolist())
        self.resumed, self.unknown = sorted(resumed), self._variances > 0
        self.pauses = self.resumed[:MAX_BREAKS]
        breaks = [tick - start for tick in (*jumps, *self.pauses)]
        super().__init__(y, filled, filled[0] if before is None else before, start, breaks)
        self.readings = (
            y[start:] - self.rest[0]
        )  # without the noise that hides a coarse sensor's steps

    def first(self, ticks: int) -> "LogRecord":
        """A record of no more than these."""
        y, u, start, before, jumps = self._given
        if len(y) <= ticks:
            return self
        return LogRecord(y[:ticks], u[:ticks], start, before, jumps)

    def doubt_inputs(self, model: Model) -> None:
        """Tell the filter when the missing inputs act, and those from before the log began."""
        layout, earlier = model.layout, self.u.var(axis=0)
        columns = np.flatnonzero(model.theta[:, layout.first_input :].any(axis=0))
        z = regressors(layout, self.y, self._variances - earlier, layout.first_input + columns)
        z += earlier[columns % layout.inputs]
        self.doubt = z[self.start :] @ model.theta[:, layout.first_input + columns].T ** 2

    def filtered(self, model: Model) -> tuple[Matrix, Matrix, Matrix]:
        """The innovations, their variances and the states."""
        self.doubt_inputs(model)
        A = model.theta[:, : model.layout.first_input].copy()
        prior = self.prior(A, model.innovation_variance, model.smoothing)
        return self.filter(A, self.drive(model.layout, model.theta), model.noise, prior)
