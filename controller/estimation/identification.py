"""System identification: from a record of outputs and inputs to a `Model`.

`structure` proposes a model of each order. The prediction-error method refines each, through a
Kalman filter that skips lost readings. The one that best predicts many ticks ahead is taken.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lossyloop.controller.estimation.model import Model, Noise, Row, input_columns, regressors
from lossyloop.controller.estimation.observer import run_filter, state_noise, vague_covariance
from lossyloop.controller.estimation.screening import find_spikes, resolution, whitened
from lossyloop.controller.estimation.structure import DRIFT, MAX_DELAY, Equation, Search, Signals
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.layout import Layout

MAX_PARAMETERS = 64  # a larger model is left as least squares found it, with exact readings
HUBER = 3.0  # standard deviations, beyond which an error counts by its size and not its square
PARSIMONY = 0.1  # a higher order must lower the log of the prediction error's variance by this
ITERATIONS = 8


class Scope(NamedTuple):
    """The structures to choose among."""

    orders: range = range(1, 5)
    delays: range = range(MAX_DELAY + 1)
    holds: bool = False  # see `Layout`
    memory: int = 0  # the least that the layout is to have
    shown: Mapping[int, int] = {}  # the dead time of each input that is known to act


class Record:
    """Outputs, NaN where lost or wild, and the inputs applied after each, measured from a rest.

    Ticks before `start` only supply past inputs. Before the first, the input was `before`. The
    load may have jumped at `breaks`, which are counted from `start`.
    """

    def __init__(
        self, y: Matrix, u: Matrix, before: Vector, start: int = 0, breaks: Sequence[int] = ()
    ) -> None:
        self.spikes = find_spikes(y)
        y = np.where(self.spikes, np.nan, y)
        steps, y = resolution(y), whitened(y)
        self.seen, self.start, ticks = np.isfinite(y[start:]), start, np.arange(len(y))
        known = [start + np.flatnonzero(seen) for seen in self.seen.T]
        filled = np.array([
            np.interp(ticks, rows, y[rows, i]) if len(rows) else 0.0 * ticks
            for i, rows in enumerate(known)
        ])  # fmt: skip
        self.rest = filled[:, start].copy(), before
        self.y, self.u = y[start:] - self.rest[0], u - before
        self.size = np.ptp(filled, axis=1)
        floor = np.where(self.size > 0, steps**2 / 12, 1e-30)
        breaks = [tick for tick in breaks if 0 < tick < len(self.y)]
        share = float(self.seen.mean())
        self.signals = Signals(
            filled - self.rest[0][:, None], self.u.T, start, floor, share, breaks
        )
        self._breaks = np.isin(np.arange(len(self.y)), breaks)
        self.doubt = np.zeros(self.y.shape)  # the variance of `drive`, where a log lacks inputs

    def drive(self, layout: Layout, theta: Matrix) -> Matrix:
        """The inputs' part of θz, for each tick."""
        columns = layout.first_input + np.flatnonzero(theta[:, layout.first_input :].any(axis=0))
        return regressors(layout, self.y, self.u, columns)[self.start :] @ theta[:, columns].T

    def filter(
        self, A: Matrix, drive: Matrix, noise: Noise, prior: Matrix
    ) -> tuple[Matrix, Matrix, Matrix]:
        """The innovations, their variances and the states. A is θ's columns for the outputs."""
        errors, variances = np.empty(self.y.shape), np.empty(self.y.shape)
        states, W = np.empty((len(self.y), len(prior))), state_noise(noise, A.shape[1])
        known = self.y, noise.sensor, W, prior, self._breaks, self.doubt
        run_filter(A, drive, *known, errors, variances, states)
        return errors, variances, states

    def prior(self, A: Matrix, variance: Vector, smoothing: float) -> Matrix:
        std = np.sqrt(variance)
        return vague_covariance(A, self.size.clip(10 * std, 1e5 * std), max(smoothing, 1.0))

    def final_load(self, model: Model, noise: Noise) -> Vector:
        """The load at the end of the record, by a filter that is tuned for this noise."""
        layout, A = model.layout, model.theta[:, : model.layout.first_input].copy()
        prior = self.prior(A, model.innovation_variance, model.smoothing)
        states = self.filter(A, self.drive(layout, model.theta), noise, prior)[2]
        return model.steady_load(*self.rest) + states[-1, layout.first_input :]

    @np.errstate(all="ignore")
    def prediction_errors(self, model: Model, horizon: int, since: int = 0) -> Vector:
        """Each output's mean square error, in predictions of 1, 2, 4 … `horizon` ticks ahead.

        It is their geometric mean. They are made from tick `since` on, with the recorded inputs.
        """
        n, lags = model.layout.outputs, model.layout.first_input
        A, drive = model.theta[:, :lags].copy(), self.drive(model.layout, model.theta)
        prior = self.prior(A, model.innovation_variance, model.smoothing)
        since = min(max(since - self.start, lags // n + 1), len(self.y) - 2)
        ticks = np.arange(since, len(self.y) - 1, 1 + (len(self.y) - since) // 512)
        states = self.filter(A, drive, model.noise, prior)[2][ticks]
        past, load = states[:, :lags], states[:, lags:]
        # No prediction is made across a break, or before the filter has got over one.
        breaks = np.append(np.flatnonzero(self._breaks), 2 * len(self.y))
        calm_for = breaks[np.searchsorted(breaks, ticks - lags // n - 1)] - ticks
        logs = []
        for ahead in range(1, max(min(horizon, len(self.y) - 1 - since), 1) + 1):
            live = np.searchsorted(ticks, len(self.y) - ahead)
            past, then = past[:live], ticks[:live] + ahead
            past = np.hstack([past @ A.T + load[:live] + drive[then - 1], past[:, : lags - n]])
            if ahead == horizon or ahead.bit_count() == 1:
                seen = self.seen[then] & (calm_for[:live] > ahead)[:, None]
                squares = (np.where(seen, past[:, :n] - self.y[then], 0.0) ** 2).sum(axis=0)
                mean = np.nan_to_num(squares / np.maximum(seen.sum(axis=0), 1), nan=math.inf)
                logs.append(np.log(np.maximum(mean, self.signals.floor)))
        return np.array(np.exp(np.mean(logs, axis=0)))


def identify(record: Record, scope: Scope = Scope(), horizon: int | None = None) -> Model | None:  # noqa: B008
    """The best model, or None if no input has shown an effect. See `prediction_errors`."""
    return next(rank_models(record, scope, horizon), None)


def rank_models(record: Record, scope: Scope, horizon: int | None = None) -> Iterator[Model]:
    """The best model, and then any of lower order that do not predict far worse."""
    with np.errstate(all="ignore"):  # A candidate that overflows loses.
        models = _candidates(record, scope)
        if len(models) > 1:
            far = horizon or default_horizon(models[-1])
            scores = np.array([np.log(record.prediction_errors(m, far)).mean() for m in models])
            scores += _prices(models)
            if horizon is None:
                # Under feedback, later inputs give the noise away, which a wrong model can exploit.
                first = np.array([np.log(record.prediction_errors(m, 1)).mean() for m in models])
                scores += 5 * (first - first.min() - PARSIMONY - 20 / len(record.y)).clip(0, 0.4)
            best = int(np.nan_to_num(scores, nan=math.inf).argmin())
            models = [models[k] for k in range(best, -1, -1) if not scores[k] > scores[best] + 1]
    for model in models:
        with np.errstate(all="ignore"):
            trimmed = _trimmed(record, model, scope) if model.smoothing else model
        yield trimmed


def _candidates(record: Record, scope: Scope) -> list[Model]:
    """A model of each order that may be the best, lowest first."""
    search, candidates = Search(record.signals, scope.delays), list[list[Equation]]()
    n, m = record.y.shape[1], record.u.shape[1]
    for order in scope.orders:
        if record.seen.sum(axis=0).max() < n * (order > 1 or n > 3) * order + 2 * order + 8:
            break
        found = search.best(order)
        if candidates:  # Each output keeps the lower order, unless the higher does better.
            pairs = zip(candidates[-1], found, strict=True)
            found = [min(pair, key=lambda equation: equation.criterion) for pair in pairs]
        if found not in candidates:
            candidates.append(found)
        elif order > candidates[-1][0].order + 1 or order > 2:
            break
        if n * (n + m) * order > MAX_PARAMETERS and order > 1:
            break
    candidates = [search.pruned(equations, scope.shown) for equations in candidates]
    candidates = [each for each in candidates if any(equation.delays for equation in each)]
    if not candidates:
        return []
    # An order that leaves twice the variance of the best is not worth refining.
    worst = _criterion(candidates[-1]) + n * len(record.y) * math.log(2)
    starts = [least_squares(record, search, each, scope) for each in candidates
              if _criterion(each) <= worst]  # fmt: skip
    if sum(len(row.columns) for row in starts[-1].rows) > MAX_PARAMETERS:
        return [with_mean_load(starts[-1], record)]
    return [model for start in starts if (model := refine(record, start))]


def _trimmed(record: Record, model: Model, scope: Scope) -> Model:
    """Without an input's first or last lag, where that could be zero. Gaps blur a dead time."""
    old, lags, rows, values = model.layout, input_columns(model.layout), [], []
    onsets = model.is_clear[:, lags].any(axis=0).argmax(axis=0)
    for theta, row, clear in zip(model.theta, model.rows, model.is_clear, strict=True):
        sure, kept = clear[row.columns], np.ones(len(row.columns), bool)
        for own, onset in zip(lags.T, onsets, strict=True):
            if len(taps := np.flatnonzero(np.isin(row.columns, own))) > 1:
                kept[taps[[0, -1]]] = sure[taps[[0, -1]]] | ~sure[taps[[1, -2]]]
            elif len(taps):  # Nor may an unsure effect on this output shorten the dead time.
                kept[taps] = row.columns[taps] in own[onset:]
        values.append(np.linalg.lstsq(row.root[:, kept], row.root @ theta[row.columns], 0)[0])
        rows.append(Row(row.columns[kept], np.array(np.linalg.qr(row.root[:, kept], "r")), row.std))
    used = np.concatenate([row.columns for row in rows])
    if len(used) == sum(len(row.columns) for row in model.rows):
        return model
    layout = old._replace(memory=max(int(np.argwhere(np.isin(lags, used))[-1, 0]), scope.memory))
    moved, theta = np.arange(old.columns), np.zeros((old.outputs, layout.columns))
    moved[lags[0]] = input_columns(layout)[0]
    rows = [row._replace(columns=moved[row.columns]) for row in rows]
    for i, row in enumerate(rows):
        theta[i, row.columns] = values[i]
    return refine(record, replace(model, layout=layout, theta=theta, rows=tuple(rows))) or model


def default_horizon(model: Model) -> int:
    return int(min(24 + 4 * model.smoothing, model.samples / 4))


def _criterion(equations: list[Equation]) -> float:
    return sum(equation.criterion for equation in equations)


def _prices(models: list[Model]) -> Vector:
    """Each candidate's penalty for its parameters, on one count of independent samples."""
    parameters = np.array([np.mean([len(row.columns) for row in m.rows]) for m in models])
    independent = models[0].samples / max(min(model.smoothing for model in models), 1)
    return np.array(parameters * (PARSIMONY / 2 + 4 / independent))


def least_squares(record: Record, search: Search, equations: list[Equation], scope: Scope) -> Model:
    n, m = record.y.shape[1], record.u.shape[1]
    order = max(equation.order for equation in equations)
    memory = max(max(e.delays.values()) + e.taps - 1 for e in equations if e.delays)
    layout = Layout(n, m, order - 1, max(memory, scope.memory), scope.holds)
    theta, variance, rows = np.zeros((n, layout.columns)), np.empty(n), dict[int, Row]()
    process, drift, of_inputs = np.empty(n), np.empty(n), input_columns(layout)
    for equation in equations:
        outputs, order, coupled, delays, taps, smoothing, _ = equation
        filtered = search.filtered(order, smoothing)
        (z, targets), skip = filtered.columns(equation), len(filtered.transients)
        sources = range(n) if coupled else outputs
        columns = [lag * n + i for lag in range(order) for i in sources]
        columns += [of_inputs[delay + tap, j] for j, delay in delays.items() for tap in range(taps)]
        # A faint ridge keeps a sensor that never moves, or two that agree, from making it singular.
        norms = np.linalg.norm(z, axis=0)
        ridge = np.diag(np.where(norms > 0, 1e-11 * norms, 1.0))
        stacked = np.block([[z, targets], [ridge, np.zeros((len(ridge), len(outputs)))]])
        factor, size = np.array(np.linalg.qr(stacked, "r"))[skip:, skip:], len(columns)
        root = factor[:size, :size]
        theta[np.ix_(outputs, columns)] = np.linalg.solve(root, factor[:size, size:]).T
        squares = (factor[size:, size:] ** 2).sum(axis=0) / max(len(z) - z.shape[1], 1)
        variance[outputs] = np.maximum(squares, record.signals.floor[outputs])
        process[outputs] = variance[outputs] / smoothing ** (2 * order)
        drift[outputs] = process[outputs] / (DRIFT * smoothing) ** 2
        rows |= {i: Row(np.array(columns), root, math.sqrt(variance[i])) for i in outputs}
    noise = Noise(variance - process * 0.7, np.diag(process * 0.7), np.diag(drift))
    smoothing = max(equation.smoothing for equation in equations)
    samples = int(record.seen.sum(axis=0).max()) - 1
    ordered = tuple(rows[i] for i in range(n))
    if sum(len(row.columns) for row in ordered) > MAX_PARAMETERS:
        noise, smoothing = Noise(0 * variance, np.diag(variance), np.diag(drift)), 0.0
    return Model(layout, theta, np.zeros(n), noise, variance, ordered, samples, smoothing)


def with_mean_load(model: Model, record: Record) -> Model:
    """With the load that the last hundred ticks show on average, where readings are exact."""
    layout, y = model.layout, record.signals.y.T[record.start :]
    explained = regressors(layout, y, y, np.arange(layout.first_input))
    explained = explained @ model.theta[:, : layout.first_input].T + record.drive(
        layout, model.theta
    )
    errors = (y[1:] - explained[:-1])[layout.history :][-100:]
    return (
        replace(model, load=model.steady_load(*record.rest) + errors.mean(axis=0))
        if len(errors)
        else model
    )


@np.errstate(all="ignore")
def refine(record: Record, model: Model) -> Model | None:
    """Maximise the likelihood over θ and the noises. None if the record does not determine them."""
    try:
        return _maximise(record, model)
    except np.linalg.LinAlgError:
        return None


def _maximise(record: Record, model: Model) -> Model | None:
    """Levenberg and Marquardt's method."""
    fit, damping = _Likelihood(record, model), 0.1
    point = np.zeros(fit.size)
    residuals = fit.rescale(point)
    for _ in range(ITERATIONS):
        weights = _huber_weights(residuals, record)
        here, cost = (weights * residuals).ravel(), _huber_cost(residuals, record)
        nudged = np.array([fit.residuals(point + step) for step in 1e-3 * np.eye(fit.size)])
        slope = np.nan_to_num(1e3 * (weights * (nudged - residuals)).reshape(fit.size, -1))
        information, gradient = slope @ slope.T, slope @ here
        saved = 0.0
        while not saved > 0 and damping < 1e5:
            step = np.linalg.solve(information + damping * np.eye(fit.size), -gradient)
            step[fit.noises] = step[fit.noises].clip(-3, 3)
            saved = cost - _huber_cost(fit.residuals(point + step), record)
            damping *= 0.3 if saved > 0 else 10
        if saved > 0:
            point = point + step
            residuals = fit.rescale(point)
        if not saved > 1 + len(record.y) / 2000:
            break
    return fit.model(point, information)


def _spread(residuals: Matrix, record: Record) -> Vector:
    """Each output's standard deviation, with little regard to a few large errors."""
    count = np.maximum(record.seen.sum(axis=0), 1)
    return np.array(
        1.25 * np.abs(residuals).sum(axis=0) / count + np.sqrt(record.signals.floor) / 4
    )


def _huber_weights(residuals: Matrix, record: Record) -> Matrix:
    spread = _spread(residuals, record)
    return np.array(np.sqrt(HUBER / np.maximum(np.abs(residuals) / spread, HUBER)) / spread)


def _huber_cost(residuals: Matrix, record: Record) -> float:
    """−2 log likelihood, with each output's scale at its best."""
    size, knee = np.abs(residuals), HUBER * _spread(residuals, record)
    squares = np.where(size < knee, size**2, knee * (2 * size - knee)).sum(axis=0)
    count = record.seen.sum(axis=0)
    return float(count @ np.log(squares + count * record.signals.floor / 16 + 1e-300))


class _Likelihood:
    """The model as a function of a point: θ in standard deviations, and the noises' logarithms."""

    def __init__(self, record: Record, model: Model) -> None:
        self._record, self._model, layout = record, model, model.layout
        self._bases = model.spreads
        ends = np.cumsum([len(basis) for basis in self._bases]).tolist()
        self._parts = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        self.noises, self.size = slice(ends[-1], None), ends[-1] + 2 * layout.outputs
        self._lags = lags = layout.first_input
        self._inputs = lags + np.flatnonzero(model.theta[:, lags:].any(axis=0))
        self._z = regressors(layout, record.y, record.u, self._inputs)[record.start :]
        self._prior = record.prior(
            model.theta[:, :lags], model.innovation_variance, model.smoothing
        )
        self._scale = np.ones(layout.outputs)
        self._typical = record.seen.copy()  # The first readings only fix the state.
        for tick in (0, *record.signals.breaks):
            self._typical[tick : tick + layout.history + 2] = False

    def _unpack(self, point: Vector) -> tuple[Matrix, Noise]:
        theta, (sensor, process, drift) = self._model.theta.copy(), self._model.noise
        for i, row in enumerate(self._model.rows):
            theta[i, row.columns] += self._bases[i] @ point[self._parts[i]]
        by_process, by_drift = np.exp(point[self.noises]).reshape(2, -1) * self._scale
        return theta, Noise(sensor * self._scale, process * by_process, drift * by_drift)

    def _filter(self, point: Vector) -> tuple[Matrix, Matrix, Matrix]:
        theta, noise = self._unpack(point)
        drive = self._z @ theta[:, self._inputs].T
        return self._record.filter(theta[:, : self._lags].copy(), drive, noise, self._prior)

    def residuals(self, point: Vector) -> Matrix:
        """Innovations, weighted so that the likelihood is a function of their sum of squares."""
        errors, variances, _ = self._filter(point)
        logs = (np.log(variances) * self._typical).sum(axis=0)
        typical = np.exp(logs / np.maximum(self._typical.sum(axis=0), 1))
        return np.array(errors * np.sqrt(typical / variances))

    def rescale(self, point: Vector) -> Matrix:
        """Scale each output's noises to the size of its innovations. Returns the residuals."""
        errors, variances, _ = self._filter(point)
        squares = np.minimum(errors**2 / variances, 1e6).sum(axis=0)
        freedom = self._typical.sum(axis=0) - np.array([len(basis) for basis in self._bases])
        least = self._record.signals.floor / variances.min(axis=0)
        self._scale = self._scale * np.fmax(squares / np.maximum(freedom, 1), least)
        return self.residuals(point)

    def model(self, point: Vector, information: Matrix) -> Model | None:
        (theta, noise), start = self._unpack(point), self._model
        _, variances, states = self._filter(point)
        if not np.isfinite(information.sum() + states[-1].sum()):
            return None
        noise = noise._replace(sensor=np.maximum(noise.sensor, self._record.signals.floor))
        covariance = np.linalg.inv(information + 1e-8 * np.eye(self.size) * (1 + information))
        rows = tuple(
            row._replace(
                root=np.linalg.solve(np.linalg.cholesky(covariance[part, part]), row.root).astype(
                    float
                )
            )
            for row, part in zip(start.rows, self._parts, strict=True)
        )
        variance = np.maximum(variances[len(variances) // 2 :].min(axis=0), noise.sensor)
        samples = int(self._record.seen.sum(axis=0).max()) - 1
        model = replace(
            start,
            theta=theta,
            noise=noise,
            innovation_variance=variance,
            rows=rows,
            samples=samples,
        )
        if not np.isfinite(sum(spread.sum() for spread in model.spreads)):
            return None
        return replace(model, load=model.steady_load(*self._record.rest) + states[-1, self._lags :])
