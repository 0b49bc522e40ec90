"""Checks on a loop: does it do as its model promised, and does the plant still respond?"""

import math
from typing import Any

import numpy as np

from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.tracking import FROZEN
from lossyloop.controller.laws import pid
from lossyloop.controller.laws.feedback import Design
from lossyloop.controller.laws.response import polynomials
from lossyloop.controller.laws.target import Target
from lossyloop.controller.settings import Configuration
from lossyloop.controller.state import Records
from lossyloop.core.arrays import Matrix, Vector

TROUBLE = 5.0, 0.03  # an error counts if it is so many times the noise, and this share of the most
ABNORMAL = 3.0  # times the variance that the model expects of its innovations
SHIFT = 0.25  # of an input's span: such a load is suspect, and so is half with a still sensor
RECALL = 512  # ticks that show how long a sensor's reading usually stays the same
CLEAR = 15.0  # standard deviations, by which a response test should move its output


class Monitor:
    def __init__(self, config: Configuration) -> None:
        self._config = config
        self.onset: int | None = None  # the row from which the error has been too large
        self.calm: tuple[Vector, Vector] | None = None  # the last steady state that it kept
        self.tested: bytes | None = None  # the setpoint under which a test last found it did
        self._doubted: bytes | None = None
        self.has_rested = False  # whether `calm` was seen, and is not just the model's word
        self._largest, self._row, self._delivered = 0.0, 0, 0
        self._surprise, self._floor, self._span = (0, 0.0), 0.0, 0

    def watch(
        self, history: History, status: Any, design: Design, load: Vector, sensors: Records
    ) -> None:
        """Take in the ticks since the last look."""
        fresh, self._row = history.since(self._row), history.end
        is_cut = 4 * (status.delivered - self._delivered) < len(fresh.y)
        self._delivered, costs = status.delivered, self._costs(fresh)
        self._largest = max(self._largest, float(np.median(costs)))
        noise, self._span = design.model.innovation_variance, 4 * design.recovery_ticks
        noise = noise + design.loop.variances[: len(noise)] if design.loop else 10 * noise
        self._floor = max(
            TROUBLE[0] ** 2 * float(noise @ self._config.Q.diagonal()),
            TROUBLE[1] ** 2 * self._largest,
        )
        steps = np.diff(history.setpoint[-len(fresh.y) - 1 :], axis=0) / self._config.tolerance
        moved = np.flatnonzero((steps**2).sum(axis=1) > self._floor)
        quiet = self._costs(history.since(history.end - design.recovery_ticks // 2))
        if quiet.max() <= self._floor or is_cut:  # Lost commands say nothing about the plant.
            self.onset = None
        elif len(moved):
            self.onset = fresh.first + int(moved[-1])
        elif self.onset is None:
            self.onset = fresh.first + int((costs > self._floor).argmax())
        if self.onset is None or self.onset >= fresh.first:
            self._surprise = status.rows, status.surprise
        is_still = (sensors["repeats"] >= max(FROZEN, design.recovery_ticks // 2)).any()
        is_calm = not (self.onset is not None or is_still or is_cut)
        self.tested = None if is_calm else self.tested
        if self.calm is None or is_calm:
            self.has_rested = is_calm
            steady = design.target(history.setpoint[-1]).at(load, history.setpoint[-1])
            self.calm = steady[: len(load)], steady[len(load) :]

    def _costs(self, history: History) -> Vector:
        errors = (history.y - history.setpoint) / self._config.tolerance
        return np.array(np.nansum(errors**2, axis=1))

    def _halves(self, history: History, ticks: float) -> tuple[Vector, Vector] | None:
        """The costs in each half of the latest trouble, once that has lasted so long."""
        if self.onset is None or history.end - self.onset < ticks:
            return None
        costs = self._costs(history.since(max(self.onset, history.end - self._span)))
        return costs[: len(costs) // 2], costs[len(costs) // 2 :]

    def is_worse(self, history: History, status: Any, design: Design) -> bool:
        """Whether an error that the model cannot explain is not dying away, or is exploding."""
        ticks, (row, surprise) = design.recovery_ticks, self._surprise
        halves = self._halves(history, design.model.layout.memory + 8)
        if halves is None or status.surprise - surprise <= ABNORMAL * (status.rows - row):
            return False
        early, late = halves
        lasts = len(late) >= ticks and late.mean() > max(0.7 * early.mean(), self._floor)
        return bool(lasts or late[-3:].min() > 300 * early.max())

    def is_astray(self, history: History, design: Design, target: Target, load: Vector) -> bool:
        """Whether several inputs have settled with an error that the model says they could remove.

        With one, a response test shows whether the limit is to blame. With several, the model may
        have their joint effect the wrong way round. It is true once for each setpoint.
        """
        config, lately = self._config, history.since(history.end - design.recovery_ticks)
        setpoint, halves = lately.setpoint[-1], self._halves(history, 1.5 * design.recovery_ticks)
        if len(config.R) == 1 or halves is None or self._doubted == setpoint.tobytes():
            return False
        allowed = setpoint.clip(config.limits.soft_min, config.limits.soft_max)
        expected = design.target(setpoint).at(load, allowed)[: len(load)]
        bias = np.nansum(lately.y - expected, axis=0) / len(lately.y) / config.tolerance
        bias[[each.sensor for each in target.shortfalls]] = 0.0  # The response test is for those.
        is_steady = (lately.setpoint == setpoint).all() and halves[1].mean() > 0.9 * halves[
            0
        ].mean()
        if is_astray := bool(is_steady and bias @ bias > self._floor):
            self._doubted = setpoint.tobytes()
        return is_astray

    def is_losing(self, history: History, row: int) -> bool:
        """Whether the error is past its worst, and no law has yet held the plant.

        The learned law took over at this row. It may know only the start of an inverse response.
        """
        if self.has_rested or (history.setpoint != history.setpoint[-1]).any():
            return False
        before, since = np.split(self._costs(history), [max(row - history.first, 0)])
        if not (len(before) and len(since) > 3):
            return False
        return bool(since[-3:].min() > 1.5 * before.max() + self._floor)

    def suspect(
        self, history: History, design: Design, target: Target, load: Vector, sensors: Records
    ) -> "ResponseTest | None":
        """A test, if an input is being driven far and its output is not following."""
        config, setpoint, n = self._config, history.setpoint[-1], len(load)
        if self.calm is None:
            return None
        free, low, high = design.target(setpoint), *config.input_limits
        usual = free.at(design.model.steady_load(*self.calm), setpoint)[n:].clip(low, high)
        reach = np.where(
            config.span < np.inf, config.span,
            4 * np.maximum(np.abs(usual - config.safe_input), config.effort),
        )  # fmt: skip
        lately = history.since(history.end - max(design.recovery_ticks // 4, 4))
        driven = np.median(lately.before, axis=0)
        # Both the input and the load that it answers have moved, and so is no passing transient.
        shifts = np.array([driven - usual, free.at(load, setpoint)[n:] - usual]) / reach
        shift = np.abs(shifts).min(axis=0) * (shifts[0] * shifts[1] > 0)
        j, still = int(shift.argmax()), sensors["repeats"] >= max(FROZEN, len(lately.y))
        is_new, frozen = self.tested != setpoint.tobytes(), still & (shift[j] > SHIFT / 2)
        for i in np.flatnonzero(still & is_new).tolist():
            frozen[i] |= _has_lost_its_noise(history.y[-sensors["repeats"][i] - RECALL :, i])
        if frozen.any():
            i = int(frozen.argmax())
        elif not self._persists(history, design):
            return None
        elif shift[j] > SHIFT and (self.has_rested or self._is_parked(history, design, j)):
            i = int(np.nan_to_num(np.abs(history.y[-1] - setpoint) / config.tolerance).argmax())
        elif target.shortfalls and is_new and self._halves(history, 2 * design.recovery_ticks):
            i, j, _ = target.shortfalls[0]
        else:
            return None
        # An unstable plant is tested only if its loop is open anyway: with no reading that moves,
        # or lying level with its input at a limit.
        if design.is_unstable and not (
            frozen.all()
            or (self._is_parked(history, design, j) and self._is_level(history, design))
        ):
            return None
        self.tested = setpoint.tobytes()
        swing = -math.copysign(SHIFT * reach[j], shifts[1, j] or usual[j] - config.safe_input[j])
        swing = swing if low[j] <= usual[j] + swing / 2 <= high[j] else -swing
        driven[j] = usual[j]
        return ResponseTest(design, history.end, i, j, driven, swing, bool(frozen.any()))

    def _is_parked(self, history: History, design: Design, j: int) -> bool:
        """Whether an input has done nothing but sit at a limit, or be dropped."""
        levels = (*self._config.input_limits[:, j], self._config.safe_input[j])
        lately = history.before[-design.recovery_ticks :, j]
        return bool(np.isin(lately, levels).all()) and len(set(lately)) <= 2 - design.layout.holds

    def _is_level(self, history: History, design: Design) -> bool:
        halves = self._halves(history, 2 * design.recovery_ticks)
        return halves is not None and bool(halves[1].mean() < 1.2 * halves[0].mean())

    def _persists(self, history: History, design: Design) -> bool:
        """Whether the error has stayed on one side for a while, and has not shrunk."""
        if (halves := self._halves(history, design.recovery_ticks // 2)) is None:
            return False
        early, late = halves
        errors = np.nan_to_num((history.y - history.setpoint) / self._config.tolerance)
        one_sided = (errors[-len(late) - len(early) // 2 :] @ errors[-3:].sum(axis=0) >= 0).all()
        return bool(one_sided and late[-3:].max() > max(0.8 * early.mean(), self._floor))


class ResponseTest:
    """Open-loop pulses on one input, from where it last held the plant and away from where the
    law was driving it. So they cannot make a stable plant run away."""

    def __init__(
        self, design: Design, row: int, sensor: int, actuator: int, steady: Vector, swing: float,
        was_frozen: bool,
    ) -> None:  # fmt: skip
        self.row, self.sensor, self.actuator, self.steady = row, sensor, actuator, steady
        self._design, self._swing, model = design, swing, design.model
        y, drive = (
            np.zeros(model.layout.first_input),
            np.cumsum(model.input_lags[:, :, actuator], 0),
        )
        clear, self.pulse = CLEAR * math.sqrt(model.innovation_variance[sensor]), 2
        for tick in range(model.delays[actuator], model.delays[actuator] + design.recovery_ticks):
            step = model.theta[:, : len(y)] @ y + swing * drive[min(tick, len(drive) - 1)]
            y = np.append(step, y)[: len(y)]
            if abs(y[sensor]) > clear:
                break
            self.pulse += 1
        self.was_frozen, self._length = was_frozen, max(6 * self.pulse, 32)
        self.ends_at, self.look = row + model.layout.memory + self._length, max(self.pulse // 2, 2)
        # A drifting reading can pass for the response to one move, but not to several.
        self.shows_at = row + model.layout.memory + self._length // 2

    def moves(self, row: int) -> Matrix:
        """What to add to the steady input from this row on, in a cycle."""
        moves = np.zeros((2 * self.pulse, len(self.steady)))
        # Static friction lets go all at once, so from a standstill the pulses grow gradually.
        share = min(1.5 * (row + self.look - self.row) / self._length, 1) if self.was_frozen else 1
        moves[: self.pulse, self.actuator] = share * self._swing
        return np.roll(moves, self.row - row, axis=0)

    def gain(self, history: History) -> tuple[float, float]:
        """The response as a share of the model's, and its standard error."""
        model, record = self._design.model, history.record(self.row)
        A, drive = (
            model.theta[:, : model.layout.first_input].copy(),
            record.drive(model.layout, model.theta),
        )
        prior = record.prior(A, model.innovation_variance, model.smoothing)
        (deaf, variances, _), (alive, _, _) = (
            record.filter(A, share * drive, model.noise, prior) for share in (0.0, 1.0)
        )
        seen, expected = ((e / np.sqrt(variances))[:, self.sensor] for e in (deaf, deaf - alive))
        energy = float(expected @ expected) + 1e-300
        share = float(seen @ expected) / energy
        return share, max(float(np.std(seen - share * expected)), 1.0) / math.sqrt(energy)


def _has_lost_its_noise(readings: Vector) -> bool:
    """Whether a reading that used to flicker has been still for four times as long as ever."""
    steps = np.diff(readings[np.isfinite(readings)])
    ticks = np.flatnonzero(steps)
    moves, stays = steps[ticks], np.diff(ticks, append=len(steps))
    if (moves[1:] * moves[:-1] < 0).sum() < 2 * FROZEN:
        return False
    # A sensor that freezes stops at once. A noiseless plant creeps to rest.
    is_sudden = abs(moves[-1]) > 1e-5 * np.median(np.abs(moves))
    return bool(is_sudden and stays[-1] > 4 * stays[:-1].max())


def runs_the_wrong_way(loops: Records, design: Design) -> bool:
    """Whether the model under these loops has a real pole past 1, as with a gain's wrong sign."""
    z, (n, m) = 1 + np.geomspace(1e-4, 1, 30), design.layout[:2]
    A, B = polynomials(design.model, z)
    return bool((np.linalg.det(A + B @ pid.transfer(loops, z, n, m)).real < 0).any())
