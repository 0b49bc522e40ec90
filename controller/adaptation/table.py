"""Comparing regressions on the same samples by their likelihood, less a price for each entry."""

import math
from typing import NamedTuple

import numpy as np

from lossyloop.controller.adaptation.recent import Indices
from lossyloop.controller.fit import Era
from lossyloop.core.arrays import Matrix, Vector

PRICE = 3.0  # the least for an entry of θ, in twice the log-likelihood
WORTH = 0.004  # and the least share of the residual variance that it has to explain
MIN_FREEDOM = 3
FEW = 48  # long tails never make samples count as fewer than this


class Table(NamedTuple):
    """Samples, and a triangle with the same Gram matrix that is quicker to fit."""

    samples: Matrix  # weighted; their columns are the regressors, and then the outputs
    triangle: Matrix
    outputs: int
    constants: int  # how many of the first regressors stand for the constant: one for each era
    worth: float  # how many Gaussian samples these are worth

    @classmethod
    def of(
        cls,
        samples: Matrix,
        numbers: Indices,
        eras: tuple[Era, ...],
        n: int,
        *,
        rough: bool = False,
    ) -> "Table":
        """A `rough` one is several times quicker, and blind below a millionth of the signal."""
        count, constants = float(len(samples)), 1
        if eras:
            era = np.searchsorted([era.start for era in eras], numbers, "right")
            weight = np.cumprod([1.0, *(era.keep for era in reversed(eras))])[::-1][era]
            levels = era[:, None] == np.unique(era)
            samples = np.hstack([levels, samples[:, 1:]]) * np.sqrt(weight)[:, None]
            count, constants = float(weight.sum()), levels.shape[1]
        return cls(samples, (_rough_triangle if rough else _triangle)(samples), n, constants, count)

    def tempered(self, order: list[int]) -> "Table":
        """With a count that allows for the long tails of the errors of a fit on these columns."""
        n, size = self.outputs, len(order)
        if len(self.samples) < 4 * size:
            return self
        scale = np.linalg.norm(self.triangle[:, order], axis=0) + 1e-300
        theta = np.linalg.lstsq(self.triangle[:, order] / scale, self.triangle[:, -n:])[0]
        errors = self.samples[:, -n:] - self.samples[:, order] @ (theta / scale[:, None])
        tempered = size + (len(errors) - size) / peakedness(errors**2)
        return self._replace(worth=min(self.worth, max(tempered, FEW)))

    def misfits(self, order: list[int] | None = None) -> Vector:
        """Σ log RSS over the outputs, for a fit on the first 0, 1, 2… regressors in this order."""
        n, triangle = self.outputs, self.triangle
        if order is not None:
            triangle = _triangle(triangle[:, [*order, *range(-n, 0)]])
        left = np.cumsum(triangle[::-1, -n:] ** 2, axis=0)[::-1]
        misfit: Vector = np.log(left + (1e-20 * left[0] + 1e-300)).sum(axis=1)
        return misfit

    def scores(self, misfits: Vector, rival: float, rival_size: int) -> Vector:
        """For each of the fits behind `misfits`: how much better it is than a rival's misfit."""
        sizes = np.arange(len(misfits))
        freedom = self.worth - np.maximum(sizes, rival_size)
        price = self.outputs * max(PRICE, math.log(max(self.worth, 1)), WORTH * self.worth)
        gains = freedom * (rival - misfits) - price * (sizes - rival_size)
        return np.where(freedom >= MIN_FREEDOM, gains, -np.inf)

    def gains(self, size: int, order: list[int] | None = None) -> Vector:
        """The scores of adding 1, 2… further regressors to the first `size`."""
        misfits = self.misfits(order)[: self.samples.shape[1] - self.outputs + 1]
        if size >= len(misfits):
            return np.zeros(0)
        most = len(order) if order else len(misfits)
        return self.scores(misfits, misfits[size], size)[size + 1 : most + 1]


def peakedness(squares: Matrix) -> float:
    """How many times less than Gaussian ones these errors are worth, since a few carry them all."""
    shares = squares / (squares.mean(axis=0) + 1e-300)
    return max(float((shares**2).mean()) / 4, 1.0)  # 3 for a Gaussian, and some room for chance


def _triangle(samples: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(samples, "r"), np.float64)


def _rough_triangle(samples: Matrix) -> Matrix:
    gram = samples.T @ samples
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-12) + 1e-200)
    try:
        return np.asarray(np.linalg.cholesky(gram).T, np.float64)
    except np.linalg.LinAlgError:
        return _triangle(samples)
