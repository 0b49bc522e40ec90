"""`Controller`: learns the plant from each measurement, and answers with an input."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lossyloop.controller import tick as kernels
from lossyloop.controller.estimate import Estimate, describe
from lossyloop.controller.learner import Plan, Setup, Situation
from lossyloop.controller.losses import estimate_chain
from lossyloop.controller.posterior import Belief, Posterior, Prior
from lossyloop.controller.settings import CONTROLLER_KEYS, ControllerSettings, read_controller
from lossyloop.controller.tick import BY_INPUT, DELIVERED, LOST, NOT_FINITE
from lossyloop.core.actuators import ACTUATOR_KEYS, Actuators, read_actuators
from lossyloop.core.arrays import Matrix, Vector, as_matrix, as_weight
from lossyloop.core.errors import InputError
from lossyloop.core.jit import bind
from lossyloop.core.layout import Layout
from lossyloop.core.section import Section
from lossyloop.core.seeds import stream

Submit = Callable[[Callable[[Situation], Plan], Situation], Future[Plan]]

_UNKNOWN = np.zeros(0)
_REPORTS = {None: BY_INPUT, True: DELIVERED, False: LOST}
_rehearsed: set[object] = set()


class Controller:
    """A learning controller for the cost x'Qx + u'Ru, to sit in any loop.

    `settings` are the keys of a scenario's `[controller]` table, and `on_drop`, `input_min`,
    `input_max` and `safe_input` of its `[plant]`.
    """

    def __init__(
        self, Q: ArrayLike, R: ArrayLike, learner: Any = None, seed: int = 0, **settings: Any
    ) -> None:
        keys = (*CONTROLLER_KEYS, *ACTUATOR_KEYS, "seed")
        section = Section("", {**settings, "learner": learner, "seed": seed}, keys)
        Q, R = _read_weights(Q, R, section)
        actuators = read_actuators(section, len(R))
        layout = Layout(len(Q), len(R), holds=actuators.on_drop == "hold")
        self._build(
            Q, R, read_controller(section, layout), actuators, layout, section.integer("seed")
        )

    @classmethod
    def assemble(
        cls, Q: Matrix, R: Matrix, settings: ControllerSettings, actuators: Actuators,
        layout: Layout, seed: int,
    ) -> "Controller":  # fmt: skip
        """Make one from parts that are already checked."""
        controller = cls.__new__(cls)
        controller._build(Q, R, settings, actuators, layout, seed)
        return controller

    def _build(
        self, Q: Matrix, R: Matrix, settings: ControllerSettings, actuators: Actuators,
        layout: Layout, seed: int,
    ) -> None:  # fmt: skip
        self.settings, self.layout, self._seed = settings, layout, seed
        self.submit: Submit | None = None  # set it to plan off the tick's path
        self.setpoint: list[float] | None = None
        self.plans = 0
        self._pending: Future[Plan] | None = None
        self._outputs, self._inputs = (layout.outputs,), (layout.inputs,)
        self._problem = layout.problem(Q, R, (0.0, 0.0))
        self._model, self._model_expires = np.zeros(0), -1

        prior = _widen_prior(settings.prior, layout)
        input_cost = np.tile(R.diagonal(), layout.past_inputs + 1)
        cost = np.concatenate([Q.diagonal(), np.zeros(layout.first_input), input_cost])
        self._posterior = Posterior(prior, settings.noise_std, cost)
        initial = None if settings.initial_gain is None else layout.widen(settings.initial_gain)
        gain = np.zeros((layout.inputs, layout.states)) if initial is None else initial.copy()
        self.memory = kernels.new_memory(layout, actuators, self._posterior.factor, gain)
        self._status = self.memory.status[0]
        self.dither = self._no_dither = np.zeros((0, layout.inputs))
        reach = (self.memory.limits[kernels.HIGH] - self.memory.limits[kernels.LOW]) / 2
        warmup = settings.warmup_steps, settings.warmup_std
        random = stream(seed, "learner")
        self._learner = settings.learner(
            Setup(layout, prior, initial, reach, *warmup, settings.options, random)
        )
        self._step = bind(kernels.step, self.memory, self.dither, _UNKNOWN, _UNKNOWN, 0, _UNKNOWN)

        built_in = settings.learner.__module__.startswith("lossyloop.")
        branches = settings.warmup_steps is None, bool(np.isfinite([prior.low, prior.high]).any())
        if built_in and (key := (settings.learner, layout, *branches)) not in _rehearsed:
            _rehearsed.add(key)
            Controller.assemble(Q, R, settings, actuators, layout, seed)._rehearse()

    def step(
        self,
        x: ArrayLike | None,
        applied: ArrayLike | None = None,
        delivered: bool | None = None,
        tick: int | None = None,
    ) -> Vector:
        """Learn from the tick that ended at `x`, and return the next input.

        `x` is None for a lost measurement. `applied` is the input that really acted in that
        tick, or None if unknown. Without `delivered`, the input of a drop (zero) means one.
        `tick` may skip; nothing is learned across a gap.
        """
        u = np.empty(self._inputs)
        if x is None:
            self._skip_to(tick)
            self._coast(_UNKNOWN if applied is None else _checked(applied, "applied", self._inputs))
            return self.command(int(self._status["tick"]))[0]  # type: ignore[no-any-return]
        try:
            y = np.ascontiguousarray(x, float)
            a = _UNKNOWN if applied is None else np.ascontiguousarray(applied, float)
            fits = y.shape == self._outputs and (applied is None or a.shape == self._inputs)
        except (TypeError, ValueError):
            fits = False
        if not fits:
            y = _checked(x, "x", self._outputs)
            a = _UNKNOWN if applied is None else _checked(applied, "applied", self._inputs)
        if tick is not None and tick != self._status["tick"] + 1:
            self._skip_to(tick)
        if verdict := self._step(self.memory, self.dither, y, a, _REPORTS[delivered], u):
            if verdict == NOT_FINITE:
                raise InputError("x and applied: expected finite numbers; pass None for a lost one")
            self.replan()
            kernels.act(self.memory, self.dither, self.memory.state, self._status["tick"], u)
        return u

    def command(self, tick: int, count: int = 1) -> Matrix:
        """The inputs for `count` ticks from `tick` on, predicted from the last measurement."""
        inputs, state = np.empty((count, self.layout.inputs)), self.memory.state.copy()
        model, known = self._predictor(), int(self._status["tick"])
        kernels.predict(self.memory, model, self._delivery, state, known, tick - known)
        for ahead, u in enumerate(inputs):
            if ahead:
                kernels.advance(self.memory, model, state, inputs[ahead - 1])
            kernels.act(self.memory, self.dither, state, tick + ahead, u)
        return inputs

    @property
    def gain(self) -> Matrix:
        return self.memory.gain.copy()

    @property
    def belief(self) -> Belief:
        return self._posterior.belief(int(self._status["samples"]))

    @property
    def estimate(self) -> Estimate:
        status = self._status
        noise_std = self._posterior.noise_std(int(status["samples"]))
        drop_rate = float(status["drops"] / status["reports"]) if status["reports"] else None
        return describe(self.belief, self.layout, noise_std, drop_rate, self._chain())

    @property
    def planning(self) -> bool:
        """Whether a plan has been begun and has not yet taken effect."""
        return self._pending is not None

    def replan(self) -> None:
        """Start the next episode, or with `submit`, do so once its plan is ready."""
        if self.submit is None or not self.plans:
            self._adopt(self._learner.plan(self._situation()))
        elif self._pending is None:
            self._pending = self.submit(self._learner.plan, self._situation())
        elif self._pending.done():
            ready, self._pending = self._pending, None
            self._adopt(ready.result())

    def snapshot(self) -> dict[str, Any]:
        """The estimate and the gain, for the record."""
        return {"estimate": self.estimate, "gain": self.gain}

    def state(self) -> dict[str, Any]:
        """What has been learned, as plain values that `restore` takes."""
        status = {name: self._status[name].item() for name in _LEARNED}
        arrays = {"factor": self.memory.factor.tolist(), "gain": self.memory.gain.tolist()}
        return {"layout": list(self.layout), **status, **arrays}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Carry on from a `state`, in a controller that has not yet taken a step."""
        if Layout(*state["layout"]) != self.layout:
            raise InputError(
                f"the saved controller is for {Layout(*state['layout'])}, not {self.layout}"
            )
        for name in ("factor", "gain"):
            array = getattr(self.memory, name)
            array[:] = as_matrix(state[name], name, *array.shape)
        for name in _LEARNED:
            self._status[name] = state[name]
        random = stream(self._seed, f"learner from {state['seen']}")
        self._learner = self.settings.learner(self._learner.setup._replace(random=random))

    def _chain(self) -> tuple[float, float]:
        # With inputs sent ahead, fewer ticks than packets are lost; only the reports show how many.
        told = None if self.settings.lookahead else self.settings.drop_rate
        return estimate_chain(self._status, told)

    def _situation(self) -> Situation:
        if (chain := self._chain()) != self._problem[-2:]:
            self._problem = self._problem._make((*self._problem[:-2], *chain))
        status, memory = self._status, self.memory
        tick, length = int(status["seen"]) - 1, int(status["episode_ticks"])
        return Situation(tick, memory.state.copy(), self.belief, self._problem, self.gain, length)

    def _adopt(self, plan: Plan) -> None:
        gain = np.ascontiguousarray(plan.gain, float)
        dither = (
            self._no_dither if plan.dither is None else np.ascontiguousarray(plan.dither, float)
        )
        if gain.shape != self.memory.gain.shape or dither.shape[1:] != self._inputs:
            m, N = self.memory.gain.shape
            raise InputError(f"a plan needs a {m}×{N} gain, and rows of {m} for its dither")
        if not kernels.begin_episode(
            self.memory, gain, plan.min_ticks, plan.max_ticks, float(plan.max_growth)
        ):
            raise InputError("a plan needs a finite gain")
        self.dither = dither
        self.plans += 1

    def _predictor(self) -> Matrix:
        """The posterior mean, refreshed whenever the data have grown by a fiftieth."""
        samples = int(self._status["samples"])
        if samples > self._model_expires:
            self._model, self._model_expires = self.belief.mean, samples + min(samples // 50, 100)
            self._delivery = (
                1 - self._problem._make((*self._problem[:-2], *self._chain())).drop_rate
            )
        return self._model

    def _skip_to(self, tick: int | None) -> None:
        """Predict through the missing ticks, up to the one before `tick`."""
        known = int(self._status["tick"])
        if tick is None or tick == known + 1:
            return
        if tick <= known or tick != int(tick):
            raise InputError(f"tick: expected a whole number above {known}, got {tick}")
        model, missing = self._predictor(), int(tick) - 1 - known
        kernels.predict(self.memory, model, self._delivery, self.memory.state, known, missing)
        self._status["tick"], self._status["streak"], self._status["last"] = tick - 1, 0, -1

    def _coast(self, applied: Vector) -> None:
        """Move on a tick without a measurement."""
        if len(applied):
            kernels.advance(self.memory, self._predictor(), self.memory.state, applied)
            self._status["tick"] += 1
            self._status["streak"], self._status["last"] = 0, -1
        else:
            self._skip_to(int(self._status["tick"]) + 2)

    def _rehearse(self) -> None:
        """Learn a made-up plant, so that every kernel is compiled before the first real tick."""
        random, layout = stream(0, "rehearsal"), self.layout
        x, u = np.zeros(layout.outputs), self.step(np.zeros(layout.outputs))
        B = random.standard_normal((layout.outputs, layout.inputs))
        inputs = random.standard_normal((10 * layout.columns + 100, layout.inputs))
        for applied, noise in zip(
            inputs, random.standard_normal((len(inputs), len(x))), strict=True
        ):
            x = 0.5 * x + B @ applied + noise
            self._step(self.memory, self.dither, x, applied, DELIVERED, u)
        self._status["seen"] += self.settings.warmup_steps or 0
        self.replan()
        self.command(int(self._status["tick"]) + 1, 2)


_LEARNED = ("seen", "samples", "episode_ticks", "reports", "drops", "after_drop", "repeats")


def _checked(value: ArrayLike, name: str, shape: tuple[int]) -> Vector:
    return as_matrix(value, name, shape[0], 1).ravel()


def _read_weights(Q: ArrayLike, R: ArrayLike, section: Section) -> tuple[Matrix, Matrix]:
    """A bare number takes its size from the initial gain, where there is one."""
    m, n = as_matrix(section.get("initial_gain", 0), "initial_gain").shape
    return (
        as_weight(Q, "Q", n if np.isscalar(Q) else None, definite=False),
        as_weight(R, "R", m if np.isscalar(R) else None, definite=True),
    )


def _widen_prior(prior: Prior, layout: Layout) -> Prior:
    """From a prior over [A B] to one over the layout's θ."""
    n = layout.outputs
    if layout.states == n:
        return prior
    own = np.r_[:n, layout.states : layout.columns]
    shape = (n, layout.columns)
    wide = Prior(
        np.zeros(shape),
        np.full(shape[1], math.inf),
        np.full(shape, -math.inf),
        np.full(shape, math.inf),
    )
    wide.mean[:, own], wide.std[own], wide.low[:, own], wide.high[:, own] = prior
    if layout.memory:  # B is spread over several ticks in a way that the prior does not say.
        spread = np.abs(prior.mean[:, n:]).max(axis=0) + prior.std[n:]
        wide.std[layout.first_input :] = np.tile(spread, layout.memory + 1)
        wide.low[:, layout.states :], wide.high[:, layout.states :] = -math.inf, math.inf
    else:  # The held input is in the state, but has no effect on the next output.
        wide.std[layout.first_input : layout.states] = 0.0
    return wide
