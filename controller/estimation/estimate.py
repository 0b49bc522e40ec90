"""What the controller has learned, in the terms that users see."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossyloop.controller.estimation.model import Model
from lossyloop.controller.estimation.posterior import Belief
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.encoding import Keyed
from lossyloop.core.layout import Layout
from lossyloop.core.problem import burst_length


@dataclass(frozen=True)
class Estimate(Keyed):
    A: Matrix  # with a history of outputs, a block for each, newest first
    B: Matrix  # summed over this tick's input and the earlier ones
    A_std: Matrix
    B_std: Matrix
    noise_std: Vector | None
    drop_rate: float | None
    mean_burst_length: float | None  # None where the drops do not cluster
    model: Matrix  # the whole θ
    layout: Layout
    offset: Vector  # in y⁺ = θz + offset, lately; zero where the model has no such term
    delay_steps: list[int] | None = None  # each input's dead time
    covariance: Matrix | None = None  # that of row i of θ is noise_std[i]² times this

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Estimate":
        values: dict[str, Any] = {
            key: np.array(value, float) if isinstance(value, list) else value
            for key, value in plain.items()
        }
        values["layout"], values["delay_steps"] = Layout(*plain["layout"]), plain.get("delay_steps")
        return cls(**values)

    @classmethod
    def of_model(
        cls, model: Model, load: Vector, drop_rate: float | None, chain: tuple[float, float]
    ) -> "Estimate":
        layout, noise_std = model.layout, np.sqrt(model.innovation_variance)
        first, summing = layout.first_input, layout.steady()[:, layout.outputs :]
        std, B_std = np.zeros(model.theta.shape), np.zeros((layout.outputs, layout.inputs))
        covariance = np.zeros((layout.columns, layout.columns))
        for i, (row, spread) in enumerate(zip(model.rows, model.spreads, strict=True)):
            std[i, row.columns] = np.linalg.norm(spread, axis=1)
            B_std[i] = np.linalg.norm(summing[row.columns].T @ spread, axis=1)
            own = spread @ spread.T / (noise_std[i] ** 2 * layout.outputs)
            covariance[np.ix_(row.columns, row.columns)] += own
        return cls(
            model.theta[:, :first], model.theta @ summing, std[:, :first], B_std, noise_std,
            drop_rate, burst_length(*chain), model.theta, layout, load, model.delays,
            _if_small(covariance),
        )  # fmt: skip


def describe(
    belief: Belief, layout: Layout, noise_std: Vector | None, load: Vector,
    drop_rate: float | None, chain: tuple[float, float],
) -> Estimate:  # fmt: skip
    """The recursive estimate."""
    first, covariance = layout.first_input, belief.covariance
    summing = np.tile(np.eye(layout.inputs), (layout.past_inputs + 1, 1))
    of_B = (summing.T @ covariance[first:, first:] @ summing).diagonal()
    return Estimate(
        A=belief.mean[:, :first],
        B=belief.mean[:, first:] @ summing,
        A_std=np.sqrt(np.outer(belief.noise_variance, covariance.diagonal()[:first])),
        B_std=np.sqrt(np.outer(belief.noise_variance, np.abs(of_B))),
        noise_std=noise_std,
        drop_rate=drop_rate,
        mean_burst_length=burst_length(*chain),
        model=belief.mean,
        layout=layout,
        offset=load,
        delay_steps=[max(layout.memory - layout.history, 0)] * layout.inputs,
        covariance=_if_small(covariance),
    )


def _if_small(covariance: Matrix) -> Matrix | None:
    """Of a very large model it would outweigh all the rest of a record."""
    return covariance if np.count_nonzero(covariance) <= 10_000 else None
