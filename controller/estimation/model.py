"""The model that is identified: ARX with dead time, a drifting load and sensor noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.layout import Layout

Indices = NDArray[np.intp]


class Noise(NamedTuple):
    """The variances of the noises in `Model`."""

    sensor: Vector  # of v, for each output
    process: Matrix  # of w
    drift: Matrix  # of the load's change in a tick


class Row(NamedTuple):
    """The entries of one row of θ that were fitted. The others are zero."""

    columns: Indices
    root: Matrix
    std: float  # their covariance is std² (root' root)⁻¹


@dataclass(frozen=True)
class Model:
    """y⁺ = θz + load + w, where z is the layout's state and the input. The sensors show y + v."""

    layout: Layout
    theta: Matrix
    load: Vector  # at the end of the data
    noise: Noise
    innovation_variance: Vector  # of the errors in predicting a tick ahead
    rows: tuple[Row, ...]
    samples: int
    smoothing: float  # the observer's time constant in ticks, roughly; 0 if readings are exact
    is_identified: bool = True  # False for the mean of the recursive posterior

    def steady_load(self, y: Vector, u: Vector) -> Vector:
        """The load under which this input holds these outputs."""
        return np.array(y - self.output_lags.sum(axis=0) @ y - self.input_lags.sum(axis=0) @ u)

    @cached_property
    def output_lags(self) -> Matrix:
        """lags × outputs × outputs: the coefficients of y, newest first."""
        n, first = self.layout.outputs, self.layout.first_input
        return self.theta[:, :first].reshape(n, -1, n).transpose(1, 0, 2)

    @cached_property
    def input_lags(self) -> Matrix:
        """lags × outputs × inputs: the coefficients of u, from this tick's on."""
        return self.theta[:, input_columns(self.layout)].transpose(1, 0, 2)

    @cached_property
    def delays(self) -> list[int]:
        """Each input's dead time in ticks: the first lag at which it acts on any output."""
        return list(self.input_lags.any(axis=1).argmax(axis=0).tolist())

    @cached_property
    def responds(self) -> NDArray[np.bool_]:
        """For each input, whether the data have shown an effect."""
        return np.array(self.input_lags.any(axis=(0, 1)))

    @cached_property
    def is_clear(self) -> NDArray[np.bool_]:
        """For each entry of θ, whether it is too far from zero for chance."""
        std = np.zeros(self.theta.shape)
        for i, (row, spread) in enumerate(zip(self.rows, self.spreads, strict=True)):
            std[i, row.columns] = np.linalg.norm(spread, axis=1)
        return np.abs(self.theta) > 2.5 * std

    def unexplored(self, unit: Vector) -> Matrix:
        """An orthonormal basis of the inputs that have no effect, with each input in this unit."""
        is_clear = self.is_clear[:, input_columns(self.layout)].any(axis=1)
        # Several lags may be unsure one by one and yet sure together.
        effect = self.input_lags.sum(axis=0) * unit * (is_clear | ~is_clear.any(axis=0))
        effect = effect / (np.linalg.norm(effect, axis=1, keepdims=True) + 1e-300)
        _, sizes, directions = np.linalg.svd(effect)
        return np.array(directions[int((sizes > 1e-6).sum()) :].T)

    @cached_property
    def spreads(self) -> list[Matrix]:
        """For each row, S such that its fitted entries have the covariance SS'."""
        inverses = {id(row.root): row.root for row in self.rows}  # Rows may share a root.
        inverses = {key: np.array(np.linalg.inv(root), float) for key, root in inverses.items()}
        return [row.std * inverses[id(row.root)] for row in self.rows]

    @property
    def covariances(self) -> Matrix:
        """Of each whole row of θ."""
        covariances = np.zeros((len(self.rows), self.layout.columns, self.layout.columns))
        for covariance, row, spread in zip(covariances, self.rows, self.spreads, strict=True):
            covariance[np.ix_(row.columns, row.columns)] = spread @ spread.T
        return covariances

    def grows_by(self, rate: float) -> bool:
        """Whether a pole lies this far outside the unit circle, beyond the model's own error."""
        n, lags, random = self.layout.outputs, self.layout.first_input, np.random.default_rng(0)
        for draw in range(32 if n <= 12 else 1):
            theta = self.theta.copy()
            for i, row in enumerate(self.rows if draw else ()):
                theta[i, row.columns] += self.spreads[i] @ random.standard_normal(len(row.columns))
            companion = np.vstack([theta[:, :lags], np.eye(lags - n, lags)])
            if not np.abs(np.linalg.eigvals(companion)).max() > 1 + rate:
                return False
        return True


def input_columns(layout: Layout) -> Indices:
    """lags × inputs: where each lag of each input stands in θ."""
    columns = np.arange(layout.first_input, layout.columns).reshape(-1, layout.inputs)
    return np.roll(columns, 1, axis=0)


def regressors(layout: Layout, outputs: Matrix, inputs: Matrix, columns: Indices) -> Matrix:
    """These `columns` of z, with a row for each tick. Before the first, all signals are zero."""
    n, m, first = layout.outputs, layout.inputs, layout.first_input
    z = np.zeros((len(columns), len(inputs)))
    for row, column in zip(z, columns.tolist(), strict=True):
        if column < first:
            lag, signal = column // n, outputs[:, column % n]
        else:
            lag = ((column - first) // m + 1) % (layout.past_inputs + 1)
            signal = inputs[:, (column - first) % m]
        row[lag:] = signal[: max(len(signal) - lag, 0)]
    return z.T
