"""`Controller`: learns the plant from each measurement, and answers with an input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossyloop.controller import notes, saved
from lossyloop.controller import tick as kernels
from lossyloop.controller.estimation.estimate import Estimate, describe
from lossyloop.controller.estimation.posterior import Belief
from lossyloop.controller.estimation.recursive import mean_model
from lossyloop.controller.laws.feedback import Design
from lossyloop.controller.laws.feedforward import read_ramp
from lossyloop.controller.laws.limits import LIMIT_KEYS, read_limits
from lossyloop.controller.laws.linear import LinearLaw
from lossyloop.controller.rehearsal import rehearse
from lossyloop.controller.scheduler import Scheduler
from lossyloop.controller.settings import (
    CONTROLLER_KEYS,
    Configuration,
    default_names,
    read_controller,
)
from lossyloop.controller.state import HORIZON
from lossyloop.controller.supervisor import Mode
from lossyloop.controller.tick import (
    BY_INPUT,
    DELIVERED,
    LIMITED,
    LOST,
    NOT_FINITE,
    UNREPORTED,
    WINDUP,
)
from lossyloop.core.actuators import ACTUATOR_KEYS, read_actuators
from lossyloop.core.arrays import Matrix, Vector, as_matrix, as_vector, as_weight
from lossyloop.core.errors import InputError
from lossyloop.core.jit import bind
from lossyloop.core.layout import Layout
from lossyloop.core.messages import Ramp
from lossyloop.core.problem import stationary_drop_rate
from lossyloop.core.section import Section

_UNKNOWN = np.zeros(0)
_REPORTS = {None: BY_INPUT, True: DELIVERED, False: LOST}


class Controller(Scheduler):
    """A learning controller for the cost e'Qe + u'Ru, with e = x − setpoint, to sit in any loop.

    `settings` are the keys of a scenario's `[controller]` table; `on_drop`, `input_min`,
    `input_max`, `safe_input`, `slew_limit`, `state_min`, `state_max` and `period_s` of its
    `[plant]`; `soft_min`, `soft_max` and `max_move` of its `[cost]`; and `setpoint`.
    """

    def __init__(
        self, Q: ArrayLike, R: ArrayLike, learner: Any = None, seed: int = 0, **settings: Any
    ) -> None:
        keys = (*CONTROLLER_KEYS, *ACTUATOR_KEYS, *LIMIT_KEYS, "period_s", "seed", "setpoint")
        section = Section("", {**settings, "learner": learner, "seed": seed}, keys)
        Q, R = _read_weights(Q, R, section)
        actuators = read_actuators(section, len(R))
        layout = Layout(len(Q), len(R), holds=actuators.on_drop == "hold")
        period_s = section.number("period_s", low=1e-9) if "period_s" in section else None
        names = default_names(layout)
        own = read_controller(section, layout, period_s, names)
        seed, limits = section.integer("seed"), read_limits(section, len(Q), len(R), period_s)
        self._build(Configuration(Q, R, own, actuators, limits, layout, seed, period_s, names))
        self.setpoint = section.get("setpoint")

    @classmethod
    def assemble(cls, config: Configuration) -> "Controller":
        """Make one from parts that are already checked."""
        controller = cls.__new__(cls)
        controller._build(config)
        return controller

    def _build(self, config: Configuration) -> None:
        Scheduler.__init__(self, config)
        state, (n, m) = self.memory, config.layout[:2]
        self._setpoint: list[float] | None = None
        self._outputs, self._inputs, self._lost = (n,), (m,), np.full(n, np.nan)
        self._step = bind(kernels.step, state, self.dither, _UNKNOWN, _UNKNOWN, 0, _UNKNOWN)
        self._decide = bind(kernels.decide, state, self.dither, _UNKNOWN)
        self._plan_inputs = bind(
            kernels.plan_inputs, state, self.dither, 0.0, 0, *[self.dither] * 2
        )
        self._delivery = -1, 1.0
        rehearse(config, state)

    @property
    def setpoint(self) -> list[float] | None:
        """A number for each sensor, or one for all. Set it at any time; None is zero."""
        return self._setpoint and list(self._setpoint)

    @setpoint.setter
    def setpoint(self, value: Any) -> None:
        if (value is None or type(value) is list) and value == self._setpoint:
            return
        target = as_vector(0 if value is None else value, "setpoint", self.layout.outputs)
        state, status = self.memory, self._status
        if (listed := target.tolist()) != self._setpoint:
            state.sensors["setpoint"] = target
            state.actuators["integral"], state.actuators["saturated"] = 0.0, WINDUP
            # The law follows at once. The supervisor looks soon, but not at every tick of a ramp.
            soon = self._reviewed_at + 16 if status["constant"] else 0
            status["constant"], status["review_at"] = 1.0, min(status["review_at"], soon)
        self._setpoint = None if value is None else listed

    @property
    def ramps(self) -> Sequence[Ramp]:
        """Ramps of the setpoint, now and to come, as (first tick, last tick, change in a tick).

        They are only announced here: go on setting `setpoint` in each tick.
        """
        return self._filtering.ramps

    @ramps.setter
    def ramps(self, ramps: Sequence[Any]) -> None:
        had_none = not self._filtering.ramps
        self._filtering.ramps = [read_ramp(ramp, self.layout.outputs) for ramp in ramps]
        if ramps and had_none:
            self._status["review_at"] = 0

    def step(
        self,
        x: ArrayLike | None,
        applied: ArrayLike | None = None,
        delivered: bool | None = None,
        tick: int | None = None,
    ) -> Vector:
        """Learn from the tick that ended at `x`, and return the next input.

        `x` is None for a lost measurement, and has NaN for a lost sensor. `applied` is the input
        that really acted in that tick, or None if unknown. Without `delivered`, the input of a drop
        (zero) means one. `tick` may skip.
        """
        return self._take(x, applied, delivered, tick, np.empty(self._inputs))

    def observe(
        self,
        x: ArrayLike | None,
        applied: ArrayLike | None = None,
        delivered: bool | None = None,
        tick: int | None = None,
    ) -> None:
        """Like `step`, for a measurement that comes too late for an input in its own tick."""
        self._take(x, applied, delivered, tick, _UNKNOWN)

    def _take(
        self, x: ArrayLike | None, applied: ArrayLike | None, delivered: bool | None,
        tick: int | None, u: Vector,
    ) -> Vector:  # fmt: skip
        try:
            y = self._lost if x is None else np.ascontiguousarray(x, float)
            a = _UNKNOWN if applied is None else np.ascontiguousarray(applied, float)
            fits = y.shape == self._outputs and (applied is None or a.shape == self._inputs)
        except (TypeError, ValueError, OverflowError):
            fits = False
        if not fits:
            y = self._lost if x is None else _checked(x, "x", self._outputs)
            a = _UNKNOWN if applied is None else _checked(applied, "applied", self._inputs)
        if not (delivered is None or delivered is True or delivered is False):
            delivered = bool(_whole(delivered, "delivered", 0, 1))
        if tick is not None and (type(tick) is not int or tick != self._status["tick"] + 1):
            self._skip_to(_whole(tick, "tick"))
        filtering = self._filtering
        if previews := len(u) and (filtering.ramps or filtering.is_previewing):
            filtering.preview(int(self._status["tick"]) + 1)
        if verdict := self._step(self.memory, self.dither, y, a, _REPORTS[delivered], u):
            if verdict == NOT_FINITE:
                raise InputError("x and applied: expected finite numbers; pass None for a lost one")
            if verdict != LIMITED:
                self.replan()
                if previews:
                    filtering.preview(int(self._status["tick"]))
                verdict = len(u) and self._decide(self.memory, self.dither, u)
            if verdict:
                self.limit(u)
        return u

    def limit(self, u: Vector) -> None:
        """Pass this tick's input through the limit filter, where a kernel has asked for that."""
        self._filtering.correct(self.memory, self._status["tick"], u, self.events)

    def _skip_to(self, tick: int) -> None:
        """Go through the missing ticks, up to the one before `tick`, with nothing measured."""
        status = self._status
        if tick <= status["tick"]:
            raise InputError(f"tick: expected a whole number above {status['tick']}, got {tick}")
        missing = tick - 1 - int(status["tick"])
        for _ in range(min(missing, HORIZON) if status["rows"] else 0):
            self._step(self.memory, self.dither, self._lost, _UNKNOWN, UNREPORTED, _UNKNOWN)
        status["tick"] = tick - 1

    def command(self, tick: int, count: int = 1) -> Matrix:
        """The inputs for `count` ticks from `tick` on, predicted from the last measurement."""
        tick, count = _whole(tick, "tick"), _whole(count, "count", 1)
        if self._delivery[0] != self.plans:
            chain = self._chain(self._status.item())
            self._delivery = self.plans, 1 - stationary_drop_rate(*chain)
        inputs, filtering = np.empty((count, self.layout.inputs)), self._filtering
        now = int(self._status["tick"])
        feedforward = filtering.preview(now, tick - now, count)
        if self._plan_inputs(
            self.memory, self.dither, self._delivery[1], tick, feedforward, inputs
        ):
            filtering.correct_plan(self.memory, tick, inputs, self.events)
        return inputs

    @property
    def gain(self) -> Matrix:
        """On the state of `layout`. Of any PID loops that act, it has the proportional part."""
        state = self.memory
        gain, loops = state.gain[:, : self.layout.states].copy(), state.loops
        if self._status["pid_acts"]:
            np.subtract.at(gain, (loops["actuator"], loops["sensor"]), loops["kp"])
        return gain

    @property
    def bias(self) -> Vector:
        """The input is now gain @ state + bias, within the limits, but for any dither."""
        state = self.memory
        u = self._law_input() + state.actuators["integral"]
        return np.array(u - self.gain @ state.estimate[: self.layout.states])

    @property
    def belief(self) -> Belief:
        """What the learner is told of the model."""
        if self.design and self.design.model.is_identified:
            return self.design.belief
        return self._posterior.belief(int(self._status["samples"]))

    @property
    def estimate(self) -> Estimate:
        status, design = self._status, self.design
        drop_rate = float(status["drops"] / status["reports"]) if status["reports"] else None
        link, load = (
            (drop_rate, self._chain(status.item())),
            self.memory.estimate[-self.layout[0] :],
        )
        if design and design.model.is_identified:
            return Estimate.of_model(design.model, load.copy(), *link)
        noise_std = self._posterior.noise_std(int(status["samples"]))
        return describe(self.belief, self.layout, noise_std, load.copy(), *link)

    @property
    def law(self) -> LinearLaw | None:
        """The learned law, with its observer. None for a plain gain, or while PID loops act."""
        if not (self.design and self._review and self._review.law) or self._review.pid_acts:
            return None
        return LinearLaw.of_design(self.design, self._review.law)

    @property
    def outliers(self) -> int:
        """How many readings have been set aside."""
        return int(self._status["outliers"])

    @property
    def notes(self) -> list[str]:
        """In plain words: what was found, what does not fit, and what to set."""
        config, status, sensors = self.config, self._status, self.memory.sensors
        told = [notes.sentence(note) for note in self._review.notes] if self._review else []
        told += notes.limits(config, sensors, self._filtering.filter)
        if self.outliers:
            i = int(sensors["outlier_tick"].argmax())
            last = sensors["outlier"][i], sensors["outlier_tick"][i]
            told.append(notes.outliers(config, self.outliers, i, *last))
        if status["rows"] > 20 and not (status["reports"] or status["samples"] or status["known"]):
            return [*told, notes.NEVER_TOLD]
        if self.design and (model := self.design.model).is_identified:
            told += notes.found(config, model) + notes.nonlinear(config, self._history(4096), model)
        elif status["samples"] and not (self.settings.supervised or self.settings.pid):
            history, model = self._history(2048), mean_model(self.belief, self.layout)
            if not self.settings.adapt:
                told += notes.misfit(history, model, bool(status["constant"]))
            told += notes.nonlinear(config, history.since(history.end - 512), model)
        return told

    def snapshot(self, last: bool = True) -> dict[str, Any]:
        """What has been learned, for the record. Only the `last` has the parts that take time."""
        estimate = self.estimate
        return {
            "estimate": estimate if last else replace(estimate, covariance=None),
            "gain": self.gain, "bias": self.bias, "mode": self.mode.value,
            "outliers": self.outliers,
            "feedback": "pid" if self._status["pid_acts"] else "law" if self.design else "gain",
            "law": self.law if last or self.layout.states <= 16 else None,
            "notes": self.notes if last else [],
        }  # fmt: skip

    def state(self) -> dict[str, Any]:
        """What has been learned, as plain values that `restore` takes."""
        model = self.design.model if self.design and self.design.model.is_identified else None
        gain = self._review.gain if self._review and self.design else self.gain
        mode = self._review.resumes_in if self._review else self.mode
        return saved.write(self.config, self._stated, mode, self.memory, self._loops, gain, model)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Carry on from a `state`, in a controller that has not yet taken a step."""
        found, setpoint = saved.read(state, self.config, self._stated), self._setpoint
        self._set_up(found.layout, f"learner from {found.counts['seen']}")
        self._setpoint, self.setpoint = None, setpoint
        found.fill(self.memory, self._loops)
        supervisor, design = self._supervisor, None
        if found.model:
            design = Design(found.model, self.config, self._chain(self._status.item()))
        supervisor.resume(Mode(found.mode), design, found.gain)
        if design:
            self._install(design)


def _whole(value: Any, name: str, low: int = 0, high: int = 2**53) -> int:
    if isinstance(value, int | np.integer | np.bool_) and low <= value <= high:
        return int(value)
    return Section("", {name: value}, [name]).integer(name, low=low, high=high)


def _checked(value: ArrayLike, name: str, shape: tuple[int]) -> Vector:
    return as_matrix(value, name, shape[0], 1).ravel()


def _read_weights(Q: ArrayLike, R: ArrayLike, section: Section) -> tuple[Matrix, Matrix]:
    """A bare number takes its size from the initial gain or the setpoint, where there is one."""
    m, n = as_matrix(section.get("initial_gain", 0), "initial_gain").shape
    if "initial_gain" not in section:
        n = as_matrix(section.get("setpoint", 0), "setpoint").size
    return (
        as_weight(Q, "Q", n if np.isscalar(Q) else None, definite=False),
        as_weight(R, "R", m if np.isscalar(R) else None, definite=True),
    )
