"""The signals that are added to the input, so that the data show how the plant responds."""

import numpy as np

from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.model import Model
from lossyloop.controller.laws.feedback import Design
from lossyloop.controller.settings import Configuration
from lossyloop.controller.state import Records
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.seeds import stream

# The first test move as a share of a moderate one, and the ticks in which it grows to that:
RAMP_ON_A_RIG = 1e-3, 9  # where the weights and limits say what is moderate
RAMP_OTHERWISE = 5e-5, 88  # slowly enough for a response that is ten ticks late
DOUBLING = 64  # ticks in which a move that is past the moderate size doubles
BUDGET = 0.1  # of the largest error so far: how far a square wave may move an output
MAX_BOOST = 3.0  # by which that grows, while no model is good enough
ROWS = 256


class Excitation:
    """Its clocks count commands that have arrived, since lost ones say nothing about the plant."""

    def __init__(self, config: Configuration) -> None:
        self._config, self._random = config, stream(config.seed, "excitation")
        is_default = (config.effort == 1).all() and (config.tolerance == 1).all()
        in_proportion = (2 * config.effort <= config.span) & (config.span < 100 * config.effort)
        self._is_rig = bool(in_proportion.all() and not is_default)
        self._largest_error = np.zeros(len(config.Q))
        self.amplitude = np.zeros(len(config.R))
        self.has_chased = False  # whether the plant has been seen to run away
        self.is_plainly_unstable = False  # whether its outputs alone show an unstable pole
        self.restart(0)

    def restart(self, delivered: int, least: Vector | float = 0.0) -> None:
        """Begin again with the smallest moves, or with a size that is known to be harmless."""
        self._delivered, self._chased, self._least, self._quiet_from = delivered, 0, least, 0
        self._clocks = np.zeros(len(self.amplitude))  # one for each input
        self._ahead, self._row = np.zeros((0, len(self.amplitude))), 0

    @property
    def is_outrun(self) -> bool:
        """Whether the plant has gone on running away, under moves that cannot grow any more."""
        return self._chased > 4 * self._config.layout.columns + 16

    def _take_in(self, history: History, delivered: int) -> int:
        """Returns how many commands have arrived since the last call."""
        elapsed, self._delivered = delivered - self._delivered, delivered
        errors = np.abs(history.y[-ROWS:] - history.setpoint[-ROWS:])
        if len(errors) > 2:  # A running median of three, which no single wild reading moves.
            errors = np.sort([errors[:-2], errors[1:-1], errors[2:]], axis=0)[1]
            self._largest_error = np.fmax(self._largest_error, np.fmax.reduce(errors))
        return elapsed

    def test_moves(
        self, history: History, delivered: int, model: Model | None
    ) -> tuple[Matrix, int]:
        """Moves that grow, quickly to a moderate size and slowly beyond; and when to look again.

        They are kept to the combinations of inputs in which `model` knows of no effect.
        """
        config, elapsed = self._config, self._take_in(history, delivered)
        whole = np.isfinite(history.y).all(axis=1)
        y = history.y[whole] / config.tolerance if whole.any() else np.zeros((1, len(config.Q)))
        excursion = np.linalg.norm(y - y[0], axis=1)
        unknown = model.unexplored(config.effort) if model else np.eye(len(config.R))
        first, ramp = RAMP_ON_A_RIG if self._is_rig else RAMP_OTHERWISE
        # A rig's moves are soon large enough anyway.
        may_chase = not self._is_rig and (model is None or model.grows_by(0.005))
        is_early = self._clocks.max() < ramp  # Later, the moves themselves may be what grows.
        self.is_plainly_unstable = may_chase and is_early and _has_unstable_mode(y[-ROWS:])
        is_chased = self.is_plainly_unstable or (may_chase and _runs_away(excursion))
        self._chased = (self._chased + elapsed) * is_chased
        self.has_chased |= is_chased
        since, setpoint = y[self._quiet_from :], history.setpoint[-1] / config.tolerance
        early = max(min(len(since) // 3, ramp // 2), 3)  # ticks in which the moves are too small
        pace = 1.0 if is_chased or model else _pace(since, setpoint, early)
        pace = min(pace, 1.0) if self._is_rig or self._clocks.max() > ramp else pace
        if pace < 0 and self._clocks.max() > ramp + DOUBLING:  # They grow so slowly: just wait.
            pace = 0.0
        elif pace < 0:
            self._clocks, pace = np.minimum(self._clocks, ramp), -ramp / 30
        self._clocks += pace * elapsed * (np.linalg.norm(unknown, axis=1) > 0.3)
        self._clocks = self._clocks.clip(0)
        if pace < 0 and not self._clocks.any():  # The swing outlasts the moves: it is the plant's.
            self._quiet_from = len(y)
        age = int(self._clocks.max())
        look = 2 + (0 if is_chased else age // (10 if age > ramp else 40))
        moderate = top = np.minimum(2 * config.effort, config.span / 4)
        if not self._is_rig:  # In proportion to the error, and large enough to show beside a drift.
            journey = float(np.linalg.norm(self._largest_error / config.tolerance))
            moderate = top / 2 * (min(journey, 1.0) or 1.0)
            top = np.maximum(moderate, top / 2 * excursion[: len(y) // 2 + 1].max())
        dwell = 1 + self._is_rig + (not is_chased) * max(age - ramp, 0) / 5
        signs = self._signs(history.end, dwell, doublets=self._is_rig)
        past = self._clocks + np.minimum(np.arange(len(signs)), look)[:, None] - ramp
        quick = moderate * first ** -np.minimum(past / ramp, 10)
        sizes = np.minimum(quick, top * 2 ** np.clip(past / DOUBLING, 0, 60))
        sizes = np.maximum(sizes, self._least * 2 ** np.minimum((past + ramp) / DOUBLING, 60))
        if is_chased:  # It cannot wait: in a few ticks the moves cost as much as the excursion.
            share = min(0.003 * 3.0 ** min(self._chased, 9), 1)
            sizes = np.maximum(sizes, share * excursion[-1] * config.effort)
        sizes = np.minimum(sizes, np.minimum(config.span, config.settings.max_test_input))
        self.amplitude = sizes[min(look, len(sizes) - 1)]
        return (signs * sizes / config.effort) @ unknown @ unknown.T * config.effort, look

    def square_wave(
        self, history: History, delivered: int, design: Design | None, loops: Records
    ) -> Matrix:
        """A random square wave that moves each output by a few times its noise, or by the budget.

        The gains of the `loops` that hold the plant size it before there is a model, and bound it
        while a model may be wrong.
        """
        config, n = self._config, len(self._config.Q)
        self._clocks += self._take_in(history, delivered)
        age, allowed = self._clocks[0], np.minimum(config.tolerance, BUDGET * self._largest_error)
        if self._is_rig:
            allowed = np.maximum(allowed, np.nan_to_num(config.tolerance, posinf=0.0) / 3)
        wiggle = np.abs(np.diff(history.y[-ROWS:], 2, axis=0))
        noise = np.nansum(wiggle, axis=0) / (2 * len(wiggle) + 1)
        gains, growth = np.zeros((len(config.R), n)), 2 ** min(age / DOUBLING, 60)
        strength = np.abs(loops["kp"]) + 10 * np.abs(loops["ki"])
        np.add.at(gains, (loops["actuator"], loops["sensor"]), strength)
        by_gains = gains @ np.maximum(allowed, 3 * noise) / 2
        if design is None or design.loop is None:
            size = np.where(by_gains, by_gains, self.amplitude if design else config.effort / 100)
            size, dwell = size * (1.0 if design else growth), 3 + age / 20
        else:
            dwell = 1 + (design.recovery_ticks - design.model.layout.memory) / 8
            boost = min(2 ** min(age / (2 * design.recovery_ticks), 60), MAX_BOOST)
            quiet = np.sqrt(design.loop.variances[:n] + design.model.noise.sensor)
            room = np.maximum(allowed / 2, quiet) * boost * min(5 * design.loop.uncertainty, 1.0)
            effects = design.loop.excitation_gains(dwell) / room[:, None]
            size = 1 / effects.max(axis=0).clip(1e-300)
            # The law that acts may let more through than the model's would. The outputs show it.
            swing = np.abs(
                np.diff(history.y[-design.recovery_ticks :][:: int(2 * dwell)], 2, axis=0)
            )
            is_much = (swing > 6 * np.maximum(allowed / 2, quiet) * boost).any()
            last = np.where(self.amplitude, self.amplitude, config.effort)
            size = np.minimum(size, last * (0.7 if is_much else 2))
            size = np.minimum(size, np.where(by_gains, growth * by_gains, np.inf))
        most = np.minimum(config.span / 4, 1.5 * config.effort if self._is_rig and design else 1e30)
        self.amplitude = np.minimum(size, most)
        return np.array(self._signs(history.end, dwell, doublets=False) * self.amplitude)

    def _signs(self, row: int, dwell: float, doublets: bool) -> Matrix:
        """±1 for each input from this row on, in runs of about `dwell` ticks.

        The move under way is finished first. Sizes of 1 and 2 by turns mark where each ends.
        """
        dwell, columns = min(dwell, 1e5), []
        rows = max(ROWS, int(8 * dwell))
        for begun in self._ahead[row - self._row :].T:
            kept = (
                begun[: 1 + np.argmax(np.diff(np.abs(begun), append=0) != 0)]
                if len(begun)
                else begun
            )
            count = int(6 * rows / dwell)
            spans = dwell * self._random.uniform(0.3, 1.5, count)
            spans[2::3] **= 0.5  # so that a plant that only answers quick moves has some
            lengths = np.ceil(spans).astype(int)
            signs = np.copysign(1.0, self._random.random(count) - 0.5)
            signs *= 1 + (np.arange(count) + (len(kept) and abs(kept[-1]) == 1)) % 2
            if doublets:  # A move and then its opposite, which leave an integrator where it was.
                lengths, signs = lengths.repeat(2), np.column_stack([signs, -signs]).ravel()
            columns.append(np.append(kept, signs.repeat(lengths))[:rows])
        self._ahead, self._row = np.array(columns).T, row
        return np.ascontiguousarray(np.sign(self._ahead))


def _runs_away(excursion: Vector) -> bool:
    """Whether the outputs leave their start exponentially, which those of a stable plant do not."""
    if (
        len(excursion) < 10
        or not (np.diff(excursion[-np.clip(len(excursion) // 3, 5, 12) :]) > 0).all()
    ):
        return False
    before, now = (
        excursion[k] / (excursion[: k // 2 + 1].max() + 1e-300)
        for k in (len(excursion) - 4, len(excursion) - 1)
    )
    return bool(1e100 > now > max(10, 0.9 * before))


def _has_unstable_mode(y: Matrix) -> bool:
    """Whether y⁺ = Ay + c leaves white residuals, and has a pole that is surely unstable.

    Where the whole state is measured, this shows long before `_runs_away` does.
    """
    if (spare := len(y) - y.shape[1] - 2) < 4 or not np.ptp(y) < 1e100:
        return False
    before, after = y[:-1] - y[:-1].mean(axis=0), y[1:] - y[1:].mean(axis=0)
    poles, modes = np.linalg.eig(np.linalg.lstsq(before, after, rcond=None)[0])
    pole, mode = poles[k := np.abs(poles).argmax()], modes[:, k]
    residuals = (after - pole * before) @ mode
    unexplained, motion, roughness = (
        np.linalg.norm(part) for part in (residuals, before @ mode, np.diff(residuals))
    )
    is_sure = (abs(pole) - 1) * motion > (2.5 + 12 / spare) * unexplained / np.sqrt(spare)
    is_sure &= len(y) * np.log(abs(pole) + 1e-300) > 2.5  # Integrators fit with less growth.
    is_sudden = np.abs(residuals).max() > 0.75 * unexplained  # as when a late response sets in
    return bool(is_sure and roughness > unexplained and not is_sudden)


def _pace(y: Matrix, setpoint: Vector, early: int) -> float:
    """How fast test moves may grow: faster where a response would show long before it mattered.

    They shrink while the outputs move much more than at first, and by much of the way to go.
    """
    wiggle = np.linalg.norm(np.diff(y, 2, axis=0), axis=1)
    if len(wiggle) < early + 3:
        return 1.0
    journey, noise = np.median(np.linalg.norm(y[:early] - setpoint, axis=1)), wiggle[:early].mean()
    if np.median(wiggle[early:][-6:]) > max((2.5 + 6 / early) * noise, journey / 16):
        return -1.0
    headroom = journey / (3 * np.linalg.norm(y[:early].std(axis=0)) + 3 * noise + 1e-300)
    return float(1 + np.log(np.clip(headroom, 1, 100)) / 2.5)
