"""Gives the law in use its limit filter and its ramp feedforward, which both need a model."""

from functools import cached_property

import numpy as np

from lossyloop.controller.estimation import recursive
from lossyloop.controller.estimation.model import Model
from lossyloop.controller.laws.feedback import Law
from lossyloop.controller.laws.feedforward import RampFeedforward
from lossyloop.controller.laws.limit_design import build_programme
from lossyloop.controller.laws.limit_filter import LimitFilter
from lossyloop.controller.laws.linear import LinearLaw
from lossyloop.controller.laws.prediction import Prediction
from lossyloop.controller.planner import Task
from lossyloop.controller.settings import Configuration
from lossyloop.controller.supervisor import Mode, Orders, Review
from lossyloop.core.layout import Layout
from lossyloop.core.problem import stationary_drop_rate

MAX_SIGNALS = 32  # sensors and actuators together; a larger plant's inputs are only clipped


class Foresight:
    """For one law on one model."""

    def __init__(
        self, config: Configuration, model: Model, law: LinearLaw, task: Task, review: Review
    ) -> None:
        self._config, self._law, self.model, self.chain = config, law, model, task.chain
        self._delivery = review.design.delivery if review.design else _delivery(model.layout, task)
        self.is_learned = review.mode is Mode.LEARNED
        self.follows_ramps = not review.pid_acts and review.mode is not Mode.COMMISSIONING
        self.filter: LimitFilter | None = None
        if _is_limited(config, self.is_learned):
            programme = build_programme(
                self._prediction, config.limits, config.actuators, task.chain,
                config.settings.lookahead, model.covariances, not self.is_learned,
            )  # fmt: skip
            if len(programme.rows.give) and np.isfinite(programme.rows.matrix).all():
                self.filter = LimitFilter(programme)

    @cached_property
    def feedforward(self) -> RampFeedforward:
        return RampFeedforward(self._prediction)

    @cached_property
    def _prediction(self) -> Prediction:
        config = self._config
        return Prediction(self._law, config.Q, config.R, self._delivery, config.safe_input)


class Foreseer:
    """Works beside the supervisor, off the tick's path, and builds anew only what has changed."""

    def __init__(self, config: Configuration, layout: Layout, unknown_columns: int) -> None:
        self._config, self._stated, self._unknown = config, layout, unknown_columns
        self._is_limited = [_is_limited(config, is_learned) for is_learned in (False, True)]
        self._review: Review | None = None
        self._gain = np.zeros((layout.inputs, layout.states))
        self._key: object = None
        self._foresight: Foresight | None = None

    def __call__(self, task: Task, orders: Orders) -> Foresight | None:
        config, review = self._config, orders.review or self._review
        assert review is not None
        self._review, self._gain = review, orders.plan.gain if orders.plan else self._gain
        is_wanted = task.has_ramps or self._is_limited[review.mode is Mode.LEARNED]
        if not is_wanted or len(config.Q) + len(config.R) > MAX_SIGNALS:
            return None
        try:
            with np.errstate(all="ignore"):
                foresight = self._of_design(task, review) or self._of_belief(task, review)
                if foresight and task.has_ramps:
                    _ = foresight.feedforward
        except np.linalg.LinAlgError:  # A wild early model, whose predictions overflow.
            return None
        return foresight

    def _of_design(self, task: Task, review: Review) -> Foresight | None:
        design, law = review.design, review.law
        if design is None or law is None:
            return None
        if review.pid_acts and not review.may_overrule_pid:
            return None
        if review.pid_acts:  # What is predicted after this tick is what the model's law could do.
            setpoint = task.history.setpoint[-1] if task.history else np.zeros(len(self._config.Q))
            law = design.law(design.gain, design.target(setpoint))
        elif not law.gain.any():  # A test of whether the plant responds at all, or a fault.
            return None
        key = design, review.mode, review.pid_acts, [part.tobytes() for part in law]
        if key != self._key:
            linear = LinearLaw.of_design(design, law)
            self._foresight = Foresight(self._config, design.model, linear, task, review)
            self._key = key
        return self._foresight

    def _of_belief(self, task: Task, review: Review) -> Foresight | None:
        """For a plain gain on a fully measured plant."""
        belief, layout = task.belief, self._stated
        needed = recursive.MATURE * self._unknown
        if review.design or review.law or belief is None or belief.samples < needed:
            return None
        (n, m), model = layout[:2], recursive.mean_model(belief, layout)
        law = Law(np.pad(self._gain, [(0, 0), (0, n)]), np.zeros((m, n)), np.zeros(m))
        linear = LinearLaw.of_model(model, np.eye(layout.first_input + n, n), law)
        return Foresight(self._config, model, linear, task, review)


def _is_limited(config: Configuration, is_learned: bool) -> bool:
    """A law that is not yet the learned one is changed only for the outputs' sake."""
    limits = config.limits
    if config.settings.paper:
        return False
    of_inputs = np.isfinite([*config.input_limits, limits.move]).any()
    return bool(limits.of_outputs.any() or (is_learned and of_inputs))


def _delivery(layout: Layout, task: Task) -> float:
    return 1.0 if layout.holds else max(1 - stationary_drop_rate(*task.chain), 0.1)
