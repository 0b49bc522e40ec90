"""`Scheduler`: hands the work between ticks to the supervisor, and puts its orders into effect."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from lossyloop.controller import tick as kernels
from lossyloop.controller.estimation.estimator import WINDOW
from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.losses import estimate_chain
from lossyloop.controller.estimation.observer import state_noise, vague_covariance
from lossyloop.controller.estimation.posterior import Belief, absorb
from lossyloop.controller.estimation.recursive import MATURE, TESTED_TICKS, new_posterior, samples
from lossyloop.controller.filtering import Filtering
from lossyloop.controller.foresight import Foreseer, Foresight
from lossyloop.controller.laws.feedback import Design, Law
from lossyloop.controller.laws.pid import gain_loops, new_loops, step_loops
from lossyloop.controller.learner import FOREVER, Plan
from lossyloop.controller.modeller import Modeller
from lossyloop.controller.planner import Planner, Task
from lossyloop.controller.settings import Configuration
from lossyloop.controller.state import new_state, read_status, with_layout
from lossyloop.controller.supervisor import Mode, Orders, Review, Supervisor
from lossyloop.core.arrays import Vector
from lossyloop.core.jit import bind
from lossyloop.core.layout import Layout

Outcome = tuple[Orders, Foresight | None]
Submit = Callable[[Callable[[Task], Outcome], Task], Future[Outcome]]

MAX_OUTLIER_EVENTS = 1000


class Scheduler:
    def __init__(self, config: Configuration) -> None:
        self.config, self.settings = config, config.settings
        self.submit: Submit | None = None  # set it to plan off the tick's path
        self.plans = 0
        self.events: list[tuple[str, dict[str, Any]]] = []  # for the record, until they are taken
        self._set_up(self.settings.stated(config.layout), "learner")

    def _set_up(self, layout: Layout, stream_name: str) -> None:
        """Start from the recursive estimate on this layout."""
        config, settings = self.config, self.settings
        loops = settings.pid
        if settings.initial_gain is not None and settings.supervised:
            loops = gain_loops(settings.initial_gain[:, : layout.outputs])
        self.layout = self._stated = layout
        self._posterior = posterior = new_posterior(config, layout)
        self._loops = new_loops(loops, config.period_s)
        self.memory = state = new_state(layout, self._loops[:0], posterior.factor)
        self._status = status = state.status[0]
        status["learns"], status["screens_from"] = not settings.freeze, FOREVER
        # A plant that switches its input in mid-tick is a board, and no board is centred on zero.
        status["constant"] = bool(config.layout.memory or config.safe_input.any() or settings.pid)
        actuators = state.actuators
        actuators["low"], actuators["high"] = config.input_limits
        actuators["least"], actuators["most"] = config.input_limits
        actuators["safe"] = actuators["applied"] = config.safe_input
        actuators["move"] = (limits := config.limits).move
        actuators["from_applied"] = layout.holds | np.isfinite(limits.slew)
        state.sensors["soft_min"], state.sensors["soft_max"] = limits.soft_min, limits.soft_max
        self._filtering = Filtering(state)
        self._foreseer = Foreseer(config, layout, posterior.unknown_columns)
        state.estimate[layout.first_input : layout.states] = (
            config.actuators.safe_input * layout.past_inputs
        )
        modeller = Modeller(config, layout, posterior.unknown_columns)
        planner = Planner(config, layout, stream_name)
        self._supervisor = Supervisor(config, modeller, planner, self._loops.copy())
        self.dither = self._no_dither = np.zeros((0, layout.inputs))
        self.design: Design | None = None
        self._review: Review | None = None
        self._pending: Future[Outcome] | None = None
        self._reviewed_at = 0
        self._predicts_recursively = False
        self._begin_episode = bind(
            kernels.begin_episode, state.status, *[state.gain] * 2, 0, 0, 0.0
        )

    @property
    def mode(self) -> Mode:
        """`commissioning`, `baseline`, `learned` or `fault`."""
        return self._review.mode if self._review else self._supervisor.mode

    @property
    def fault(self) -> str | None:
        """Why the controller has given up, if it has. It then only gives the safe input."""
        review = self._review
        return review.reason if review and review.mode is Mode.FAULT else None

    @property
    def planning(self) -> bool:
        """Whether a plan has been begun and has not yet taken effect."""
        return self._pending is not None

    def replan(self) -> None:
        """Do the work that is due, or with `submit`, take it over once it is ready."""
        status = read_status(self.memory)
        if status.outliers > status.noted:
            self._note_outliers(status)
        if self._pending is not None:
            if self._pending.done():
                ready, self._pending = self._pending, None
                self._adopt(ready.result())
        elif status.episode_due or status.alarm or status.rows >= status.review_at:
            task = self._task(status)
            if self.submit is None or not self.plans:
                self._adopt(self._think(task), task.belief)
            else:
                self._pending = self.submit(self._think, task)
                self._status["review_at"] = 0  # so that every tick looks whether it is ready

    def _think(self, task: Task) -> Outcome:
        orders = self._supervisor(task)
        return orders, self._foreseer(task, orders)

    def _note_outliers(self, status: Any) -> None:
        self._status["noted"], sensors = status.outliers, self.memory.sensors
        for i in np.flatnonzero(sensors["outlier_tick"] == status.tick - 1).tolist():
            burst = [value for value in sensors["suspects"][i].tolist() if not math.isnan(value)]
            for tick, value in enumerate(burst, status.tick - len(burst)):
                if status.outliers <= MAX_OUTLIER_EVENTS:
                    self.events.append(("outlier", {"tick": tick, "sensor": i, "value": value}))

    def _chain(self, status: Any) -> tuple[float, float]:
        # With inputs sent ahead, fewer ticks than packets are lost; only the reports show how many.
        return estimate_chain(status, None if self.settings.lookahead else self.settings.drop_rate)

    def _history(self, count: int) -> History:
        return History.copy_of(
            self.memory.history, int(self._status["rows"]), self.layout[0], count
        )

    def _task(self, status: Any) -> Task:
        state, modeller = self.memory, self._supervisor.modeller
        belief = self._posterior.belief(status.samples) if self.layout == self._stated else None
        task = Task(
            status, state.estimate.copy(), belief, self._chain(status), bool(self._filtering.ramps)
        )
        self._review_at = status.review_at
        is_learners = self._review is not None and self._review.mode is Mode.LEARNED
        if is_learners and not (status.alarm or status.rows >= status.review_at):
            return task
        if status.alarm:  # Alarms that come to nothing are listened to ever less.
            quiet = (
                2 * (status.rows - self._reviewed_at) if status.rows < status.alarm_from + 8 else 4
            )
            self._status["alarm_from"] = status.rows + min(max(quiet, 4), 256)
            self._status["alarm"], self._status["cusum"] = 0, 1e-9
            self._status["score"] = 0.0
        self._reviewed_at = status.rows
        count = modeller.estimator.window(self.design.model if self.design else None)
        if modeller.is_recursive and not status.alarm:
            count = 2 * TESTED_TICKS
        elif modeller.is_recursive and is_learners:  # A false alarm must not copy the whole ring.
            count = min(count, 4 * WINDOW)
        return task._replace(history=self._history(count), sensors=state.sensors.copy())

    def _adopt(self, outcome: Outcome, belief: Belief | None = None) -> None:
        (plan, review), foresight = outcome
        if review:
            self._carry_out(review)
            belief = belief if review.relearn_from is None else None
        else:
            self._status["review_at"] = self._review_at
        if plan:
            self._begin(plan, review.law if review else None)
        if self._predicts_recursively:
            self._predict_by(belief or self._posterior.belief(int(self._status["samples"])))
        if foresight is not self._filtering.foresight:
            self.memory = self._filtering.install(self.memory, foresight)
        self.plans += 1

    def _begin(self, plan: Plan, law: Law | None) -> None:
        gain, max_ticks, max_growth, min_ticks, dither = plan
        state = self.memory
        gain = state.gain if law else gain
        self._begin_episode(state.status, state.gain, gain, min_ticks, max_ticks, max_growth)
        self.dither = self._no_dither if dither is None else dither

    def _predict_by(self, belief: Belief) -> None:
        """The first samples are fitted by wild models. Meanwhile no change is predicted."""
        if belief.samples >= 3 * self._posterior.unknown_columns:
            self.memory.theta[:] = belief.mean
            self.memory.sensors["variance"] = belief.noise_variance

    def _carry_out(self, review: Review) -> None:
        before, status, takes_over = self._review, self._status, False
        if before is None or review.mode is not before.mode or review.reason != before.reason:
            details = {
                "tick": int(status["tick"]),
                "mode": review.mode.value,
                "reason": review.reason,
            }
            self.events.append(("mode", details))
            takes_over = before is not None and before.pid_acts and review.mode is Mode.LEARNED
        last = self._law_input() if takes_over else None
        if review.relearn_from is not None:
            self._relearn(review.relearn_from)
        if review.design is not self.design:
            self._install(review.design)
        if review.pid_acts and not len(self.memory.loops):
            self.memory = self.memory._replace(loops=self._loops)
            self._start_loops()
        state, actuators = self.memory, self.memory.actuators
        state.gain[:, -self.layout.outputs :], state.reference[:], actuators["bias"] = 0.0, 0.0, 0.0
        if review.law:
            state.gain[:], state.reference[:], actuators["bias"] = review.law
        actuators["least"], actuators["most"] = review.bounds
        status["pid_acts"], status["review_at"], self._review = (
            review.pid_acts,
            review.next_at,
            review,
        )
        # A test move is meant to surprise, and must not be taken for a wild reading.
        testing, modeller = (
            review.mode is Mode.COMMISSIONING
            or (review.mode is Mode.BASELINE and not review.pid_acts and bool(review.design)),
            self._supervisor.modeller,
        )
        screens = not testing and (
            self.settings.supervised or (self.settings.adapt and bool(review.design))
        )
        young = modeller.is_recursive * max(MATURE * self._stated.columns - status["samples"], 0)
        first = max(status["rows"] * bool(young) + young, 8, modeller.trial_ends_at)
        status["screens_from"] = first if screens else FOREVER
        self._predicts_recursively = modeller.is_recursive and not (review.design or testing)
        learned = review.design is not None and review.mode is Mode.LEARNED
        status["delivery"] = review.design.delivery if review.design and learned else 0.0
        actuators["integral"] *= learned
        if review.mode is Mode.FAULT:
            actuators["move"] = np.inf
        if last is not None:
            actuators["transfer"] = last - self._law_input()

    def _relearn(self, row: int) -> None:
        """Start the recursive estimate anew from this row, and have the learner plan again."""
        status, self._posterior = self._status, new_posterior(self.config, self._stated, True)
        table, rows = samples(self._history(2 * TESTED_TICKS), self._stated)
        table[:, 0] = status["constant"]
        for sample in table[rows >= row]:
            absorb(self._posterior.factor, sample, 1.0)
        status["samples"], status["max_ticks"] = (rows >= row).sum(), 0
        self.memory = self.memory._replace(factor=self._posterior.factor)

    def _start_loops(self) -> None:
        state, applied = self.memory, self.memory.actuators["safe"].copy()
        step_loops(state.loops, state.sensors, state.actuators, applied, True)

    def _law_input(self) -> Vector:
        state, actuators = self.memory, self.memory.actuators
        u = state.gain @ state.estimate + state.reference @ state.sensors["setpoint"]
        u += actuators["bias"] + actuators["pid"] * self._status["pid_acts"]
        return np.array(u.clip(actuators["least"], actuators["most"]))

    def _install(self, design: Design | None) -> None:
        """Give the observer a new model, and bring it up to date on the latest ticks."""
        model, status = design.model if design else None, self._status
        layout = model.layout if model else self._stated
        kalman = design is not None and len(design.covariance) > 0
        self.memory = state = with_layout(self.memory, layout, kalman)
        self.design, self.layout, n, lags = design, layout, layout.outputs, layout.first_input
        if model and model.is_identified:
            status["learns"], status["constant"] = False, 1.0
        status["cusum"], state.sensors["variance"] = 0.0, 0.0
        history = self._history(layout.states + 100 + int(40 * model.smoothing if model else 0))
        count = max(
            len(history.y) - layout.past_inputs * bool(history.first), min(len(history.y), 1)
        )
        inputs = history.before[: len(history.y) - count + 1][::-1]
        past = (
            inputs[np.minimum(np.arange(layout.past_inputs), len(inputs) - 1)]
            if count
            else self.config.safe_input
        )
        state.estimate[lags:-n].reshape(-1, layout.inputs)[:] = past
        if design and model:
            state.theta[:], state.estimate[-n:] = model.theta, model.load
            state.sensors["variance"], state.sensors["noise"] = (
                model.innovation_variance,
                design.noise.sensor,
            )
        if design and model and kalman:
            size = 3 * np.sqrt(model.innovation_variance)
            state.kalman[0] = design.covariance + vague_covariance(
                model.theta[:, :lags], size, model.smoothing
            )
            state.kalman[1] = state_noise(design.noise, lags)
        kernels.catch_up(state, count)
