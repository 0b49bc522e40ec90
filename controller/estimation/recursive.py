"""The recursive estimate: least squares on the stated layout, as the papers have it.

It is exact for a fully measured plant, and costs a rank-one update a tick. It stands until a test
of its residuals shows that the plant is not of that form, or has changed.
"""

import math

import numpy as np

from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.model import (
    Indices,
    Model,
    Noise,
    Row,
    input_columns,
    regressors,
)
from lossyloop.controller.estimation.posterior import Belief, Posterior, Prior
from lossyloop.controller.estimation.structure import MAX_DELAY
from lossyloop.controller.settings import Configuration
from lossyloop.core.arrays import Matrix
from lossyloop.core.layout import Layout

SIGMAS = 4.5  # how unlikely a result must be by chance, as a normal deviate
TESTED_TICKS = 512
MATURE = 20  # samples for each unknown, before the estimate is relied on


def new_posterior(config: Configuration, layout: Layout, changed: bool = False) -> Posterior:
    """Once the plant has `changed`, the stated prior no longer counts."""
    prior = config.settings.prior
    if changed:
        prior = prior._replace(std=np.where(prior.std == 0, 0.0, math.inf))
    of_inputs = config.R.diagonal().tolist() * (layout.past_inputs + 1)
    cost = np.array(config.Q.diagonal().tolist() + [0.0] * layout.first_input + of_inputs)
    # A history also carries the sensors' noise, which a told level leaves out.
    noise_std = None if layout.history else config.settings.noise_std
    return Posterior(widen_prior(prior, layout), noise_std, cost)


def widen_prior(prior: Prior, layout: Layout) -> Prior:
    """From a prior over [A B] to one over the layout's θ."""
    n = layout.outputs
    if layout.states == n:
        return prior
    wide = no_prior(layout)
    if not layout.history:  # With one, no block of θ is A.
        own = np.r_[:n, layout.states : layout.columns]
        wide.mean[:, own], wide.std[own], wide.low[:, own], wide.high[:, own] = prior
    if not layout.memory:  # A held input is in the state, but has no effect on the next output.
        wide.std[layout.first_input : layout.states] = 0.0
    elif not layout.history:  # B is spread over several ticks in a way that the prior does not say.
        spread = np.abs(prior.mean[:, n:]).max(axis=0) + prior.std[n:]
        wide.std[layout.first_input :] = np.tile(spread, layout.memory + 1)
        wide.low[:, layout.states :], wide.high[:, layout.states :] = -math.inf, math.inf
    return wide


def no_prior(layout: Layout) -> Prior:
    unbounded = np.full((layout.outputs, layout.columns), math.inf)
    return Prior(np.zeros(unbounded.shape), unbounded[0].copy(), -unbounded, unbounded)


def mean_model(belief: Belief, layout: Layout) -> Model:
    """The posterior mean, without any input whose effect could still be chance."""
    theta, variance, columns = belief.mean.copy(), belief.noise_variance, np.arange(layout.columns)
    # With few residuals the noise may seem small by luck, so this is Student's threshold.
    freedom = min(max(belief.freedom - 1, 0.1), 1e6)
    covariance, threshold = belief.covariance, freedom * math.expm1(SIGMAS**2 / freedom)
    for lags in input_columns(layout).T:
        effect = theta[:, lags].sum(axis=1) ** 2 / variance
        if not effect.max() > threshold * covariance[np.ix_(lags, lags)].sum():
            theta[:, lags] = 0.0
    noise = Noise(0 * variance, np.diag(variance), np.diag(0 * variance))
    rows = tuple(Row(columns, belief.root, std) for std in np.sqrt(variance).tolist())
    return Model(layout, theta, 0 * variance, noise, variance, rows, belief.samples, 0.0, False)


@np.errstate(all="ignore")  # Evidence that overflows is no evidence.
def is_refuted(history: History, layout: Layout, theta: Matrix, constant: bool) -> bool:
    """Whether an offset, further lags or another θ would explain the residuals of these ticks."""
    history = history.since(history.end - TESTED_TICKS)
    (n, m), y, u = layout[:2], history.y[:-1], history.before[1:]
    lags = min(max(len(y) // (8 * m), 1), 10) if layout.columns < 40 else 0
    wide = Layout(n, m, layout.history + bool(lags), layout.past_inputs + lags)
    skip = max(wide.history, wide.memory if history.first else 0)
    z = regressors(wide, y, u, np.arange(wide.columns))[skip:]
    own = np.r_[: layout.first_input, wide.first_input + np.arange(m * layout.past_inputs), -m:0]
    errors = history.y[1 + skip :] - z[:, own] @ theta.T
    whole = np.isfinite(errors.sum(axis=1) + z.sum(axis=1))
    if whole.sum() < wide.columns + max(n, 4):  # With less to spare, the test's level is far off.
        return False
    errors -= errors[whole].mean(axis=0) * constant
    if significance(errors[whole], np.column_stack([z, np.ones(len(z))])[whole]) > SIGMAS:
        return True
    if layout.columns >= 40:
        return False
    # A dead time shows as a correlation with one earlier input.
    errors, reach = np.where(whole[:, None], errors, 0.0), min(len(errors) - 4, MAX_DELAY)
    u = np.vstack([np.zeros((reach, m)), u - constant * u.mean(axis=0)])[-len(errors) - reach :]
    energy = np.cumsum(np.vstack([np.zeros(m), u**2]), axis=0)
    energy = energy[len(errors) :] - energy[: reach + 1]
    shares = [
        np.correlate(u[:, j], e) ** 2 / (energy[:, j] * (e @ e)) for e in errors.T for j in range(m)
    ]
    share = np.fmax.reduce(np.nan_to_num(shares, posinf=0.0), axis=None)
    return bool(
        -(whole.sum() - layout.columns - 1) * np.log1p(-min(share, 1.0)) > (SIGMAS + 1) ** 2
    )


def samples(history: History, layout: Layout) -> tuple[Matrix, Indices]:
    """The rows (1, z, y⁺) that have no gap in them, and the history's row of each y⁺."""
    z = regressors(layout, history.y[:-1], history.before[1:], np.arange(layout.columns))
    table = np.column_stack([np.ones(len(z)), z, history.y[1:]])
    rows = np.flatnonzero(np.isfinite(table.sum(axis=1)))
    rows = rows[rows >= max(layout.history, layout.past_inputs)]
    return table[rows], history.first + 1 + rows


@np.errstate(all="ignore")
def find_change(history: History, layout: Layout, theta: Matrix, constant: bool) -> int | None:
    """The row from which another θ of the same form fits, if that is all that is wrong (Chow)."""
    table, rows = samples(history.since(history.end - TESTED_TICKS), layout)
    z, y = table[:, int(not constant) : -layout.outputs], table[:, -layout.outputs :]
    errors = y - table[:, 1 : -layout.outputs] @ theta.T
    errors -= constant * errors[: len(errors) // 2].mean(axis=0)
    counts = np.geomspace(layout.columns + 4, max(len(z), layout.columns + 4), 16).astype(int)
    scores = [significance(errors[-count:], z[-count:]) for count in counts]
    count = counts[int(np.argmax(scores))]
    if not (max(scores) > SIGMAS and count <= len(z)):
        return None
    # The change is where the newer fit starts to do better than the older.
    fit = np.linalg.lstsq(z[-count:], y[-count:])[0]
    better = (errors**2 - (y - z @ fit) ** 2) / np.median(errors**2, axis=0)
    count = max(int(np.cumsum(np.minimum(better.sum(axis=1), 100)[::-1]).argmax()), counts[0] - 1)
    newer = np.linalg.lstsq(z[-count:], y[-count:])[0].T[:, int(constant) :].astype(float)
    row = int(rows[-count])
    return None if is_refuted(history.since(row - 1), layout, newer, constant) else row


def significance(errors: Matrix, terms: Matrix) -> float:
    """How surely `terms` explain part of `errors`, as a normal deviate.

    It is the likelihood ratio with Bartlett's correction, in Wilson and Hilferty's approximation.
    """
    (count, size), outputs = terms.shape, errors.shape[1]
    terms = terms / (np.sqrt((terms**2).sum(axis=0)) + 1e-300)
    cross, total = terms.T @ errors, (errors**2).sum(axis=0) + 1e-300
    explained = (cross * np.linalg.solve(terms.T @ terms + 1e-10 * np.eye(size), cross)).sum(axis=0)
    ratio = -(count - size / 2 - 1) * np.log(np.maximum(1 - explained / total, 1e-12)).sum()
    variance = 2 / (9 * size * outputs)
    return float((np.cbrt(ratio / (size * outputs)) - 1 + variance) / math.sqrt(variance))
