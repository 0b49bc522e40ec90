"""Which model is in use, and whether it has earned trust."""

import math
from dataclasses import replace

import numpy as np

from lossyloop.controller import notes
from lossyloop.controller.estimation import recursive
from lossyloop.controller.estimation.estimator import CHANGE, Estimator
from lossyloop.controller.estimation.identification import with_mean_load
from lossyloop.controller.estimation.model import Model
from lossyloop.controller.laws.feedback import Design
from lossyloop.controller.learner import FOREVER
from lossyloop.controller.learners.pid import PID
from lossyloop.controller.planner import Task
from lossyloop.controller.settings import Configuration
from lossyloop.core.arrays import Vector
from lossyloop.core.layout import Layout

CREDIBLE, CAUTIOUS = 0.2, 0.5  # the most `ClosedLoop.uncertainty` for a learned law, a cautious one
HELD_OUT = 4.0  # a model may predict new data so many times worse than one that was fitted to them
TRIAL = 20  # ticks


class Modeller:
    """Begins with the recursive estimate, and goes over to identified models where that fails.

    `design` is None while there is no model, and for a recursive one that has no load to estimate.
    """

    def __init__(self, config: Configuration, layout: Layout, unknown_columns: int) -> None:
        settings = config.settings
        self._config, self._stated, self._unknown = config, layout, unknown_columns
        self._learns = not (settings.freeze or issubclass(settings.learner, PID))
        self._adapts = self._learns and settings.adapt
        self.estimator = Estimator(config)
        self.design: Design | None = None
        self.is_recursive = not (settings.pid and (settings.supervised or not self._learns))
        self.is_validated = self.was_validated = False
        self.has_predicted = False  # whether the last model did well on the data that followed it
        self.makes_do = False  # with the inputs that have responded, once the time is up
        self.changed_at, self.notes = -1, list[str]()
        self._live: Design | None = None  # the one whose observer made the task's estimate
        self.relearn_from: int | None = None  # the row at which the recursive estimate starts anew
        self._was_refuted, self._changed_row = False, 0
        self._tested_at, self._chain = 0, (0.0, 0.0)
        self.trial_ends_at = 0  # a row; see `is_on_trial`

    @property
    def layout(self) -> Layout:
        return self.design.model.layout if self.design else self._stated

    def load(self, task: Task) -> Vector:
        """By the observer, or by the fit if the model is too new to have one."""
        fresh = self.design is not None and self.changed_at == task.status.rows
        return self.design.model.load if self.design and fresh else task.estimate[-self.layout[0] :]

    def state(self, task: Task) -> Vector:
        """The observer's estimate, in the layout of the model in use."""
        layout, live = self.layout, self._live.model.layout if self._live else self._stated
        if self.changed_at != task.status.rows:
            return task.estimate
        n, state = layout.outputs, np.zeros(layout.states)
        state[: layout.first_input] = np.tile(task.estimate[:n], layout.history + 1)
        layout.carry(task.estimate[:-n], live, state)
        return np.append(state, self.load(task))

    def resume(self, design: Design | None, validated: bool) -> None:
        """With no design, it is the recursive estimate that was saved."""
        self.design, self.is_recursive, self.was_validated = design, design is None, validated
        self._chain = design.problem[-2:] if design else self._chain
        self.has_predicted = design is not None
        self.estimator.not_before = min(design.model.samples, 200) if design else 0

    def take_note(self, task: Task) -> None:
        """At each review: of a surprise, a change in the link, or a load to be estimated."""
        status, estimator, settings = task.status, self.estimator, self._config.settings
        self._live = self.design
        if status.alarm and status.cusum > 0 and self.was_validated and not self.is_on_trial(task):
            stale = (
                estimator.onset is None or status.onset > 2 * estimator.fitted_at - estimator.onset
            )
            if stale:
                estimator.onset = status.onset
                estimator.breaks.append(status.rows - 1)
        if self.is_recursive and status.constant and task.belief:
            # A plant with a setpoint is a rig, unless a prior or a saved model says otherwise.
            if settings.supervised and not (settings.has_prior or self.was_validated):
                self.is_recursive = False
            elif self._learns or not self.design:
                self._use(self._recursive_model(task), task)
        elif self.design and self._learns and not np.allclose(task.chain, self._chain, atol=0.05):
            self._use(self.design.model, task, self.design.caution)

    def _recursive_model(self, task: Task) -> Model:
        assert task.belief is not None
        assert task.history is not None
        model = recursive.mean_model(task.belief, self._stated)
        model = replace(model, load=task.estimate[-self.layout[0] :])
        return with_mean_load(model, task.history.record(task.history.end - 200))

    def _use(self, model: Model, task: Task, caution: float = 1.0) -> None:
        self._adopt(Design(model, self._config, task.chain, caution), task)

    def _adopt(self, design: Design, task: Task) -> None:
        if task.history and len(task.history.y) > 8 and len(design.covariance):
            recent = task.history.record(
                max(task.history.end - 100 - int(40 * design.model.smoothing), self.estimator.start)
            )
            design.model = replace(design.model, load=recent.final_load(design.model, design.noise))
        self.design, self.changed_at, self._chain = design, task.status.rows, task.chain

    def due_at(self, task: Task, in_haste: bool) -> int:
        """The row of the next review that is wanted for the model's sake."""
        rows = int(task.status.rows)
        if self.is_on_trial(task):
            return rows + 1 + (rows - self.trial_ends_at + TRIAL) // 4
        if self.is_recursive and not self.design:
            if in_haste:
                return rows + max(self._unknown - int(task.status.samples), 1)
            return FOREVER if rows >= 1024 else 4 * rows if rows >= 64 else max(2 * rows, 16)
        if self.is_recursive:
            return rows + min(2 + rows // 4, 1024)
        return self.estimator.due_at(in_haste) if self._learns else FOREVER

    def is_complete(self, model: Model) -> bool:
        """Whether the inputs have as many independent effects as there are outputs to hold."""
        config, inputs = self._config, len(self._config.R)
        held = max(int((config.tolerance < np.inf).sum()), 1)
        return self.makes_do or inputs - model.unexplored(config.effort).shape[1] >= min(
            inputs, held
        )

    def is_determined(self, task: Task) -> bool:
        """Whether the recursive estimate has as many samples as it has unknowns."""
        self.was_validated = bool(task.status.samples >= self._unknown)
        if self._config.settings.starts_blind:
            self._changed_row, self.trial_ends_at = task.status.rows, task.status.rows + TRIAL
        return self.was_validated

    def is_on_trial(self, task: Task) -> bool:
        """Whether a model has only just taken over from a blind start, with no time to validate it.

        It is checked every few ticks, and a surprise is put down to it, not to a load or a glitch.
        """
        return bool(task.status.rows < self.trial_ends_at)

    def is_refuted(self, task: Task) -> bool:
        """Test the recursive estimate. If it only has a new θ to learn, it starts anew."""
        status, history, belief = task.status, task.history, task.belief
        if not (self.is_recursive and self._adapts and belief and history):
            return False
        is_watched = status.alarm or self.is_on_trial(task)
        if status.rows < 1.5 * self._tested_at and self.was_validated and not is_watched:
            return False
        self._tested_at = status.rows
        parts = [history, history.since(status.onset)] if status.alarm else [history]
        if not any(
            recursive.is_refuted(p, self._stated, belief.mean, status.constant) for p in parts
        ):
            return False
        row = recursive.find_change(history, self._stated, belief.mean, bool(status.constant))
        # One change hard upon another is a model of the wrong form.
        if row is not None and row > self._changed_row + recursive.MATURE * self._stated.columns:
            self._changed_row = row
            self.relearn_from, self._tested_at = row, 0
            self._note_change(task, row)
            return False
        self.estimator.onset, self._was_refuted = status.onset if status.alarm else None, True
        if self._config.settings.supervised:
            self.is_recursive, self.design, self.was_validated = False, None, False
        return True

    def first_model(self, task: Task, in_haste: bool) -> Model | None:
        """In a blind start. The recursive estimate serves until it is refuted.

        It is sure sooner than a search can be, so it is also tried on a rig that is running away.
        """
        if in_haste:
            self.trial_ends_at = task.status.rows + TRIAL
        if in_haste and task.status.learns and not self._was_refuted:
            self.is_recursive = self.was_validated = True
        if self.is_recursive and task.belief and task.history and not self.is_refuted(task):
            model = recursive.mean_model(task.belief, self._stated)
            if model.responds.any():
                return model
            # The search finds a dead time sooner, and through gaps, but needs more data to be sure.
            found = (
                None
                if in_haste or task.status.rows < 64 or task.status.delivered <= 1  # a dead link
                else next(self.estimator.fit(task.history), None)
            )
            if found is None or not any(found.delays) or self._judge(found, task)[1] > CAUTIOUS:
                return None
            self.is_recursive = False
            self._use(found, task)
        design = self.refit(task, cautious=True)
        return design.model if design else None

    def forget(self, task: Task, row: int) -> None:
        """Drop the model, and the data before this row."""
        self.estimator.restart(row)
        self.design, self.is_recursive = None, False
        self.is_validated = self.was_validated = False
        self._note_change(task, row)

    def refit(self, task: Task, cautious: bool) -> Design | None:
        """Take the best model of the data so far, if a fit is due, and judge it."""
        history, estimator, old = task.history, self.estimator, self.design
        since = estimator.fitted_at
        is_due = not old or task.status.alarm or task.status.rows >= estimator.due_at(True)
        is_due = is_due or self.is_on_trial(task)
        if not (history and self._learns and is_due and since < history.end):
            return old
        onset, start, self.has_predicted = estimator.onset, estimator.start, False
        models = estimator.fit(history, old.model if old and self.is_complete(old.model) else None)
        if (model := next(models, None)) is None:
            if (
                old
                and not self.was_validated
                and history.end - estimator.start > 2 * old.model.samples
            ):
                self.design, self.is_validated = None, False  # It was a chance fit.
            return self.design
        if onset == estimator.start:
            self._note_change(task, estimator.start)
        design, uncertainty = self._judge(model, task)
        # Poles and zeros that nearly cancel fit a little better, and make a far less sure law.
        while uncertainty > CREDIBLE and (simpler := next(models, None)):
            trial, less = self._judge(simpler, task)
            if less < uncertainty / 2:
                model, design, uncertainty = simpler, trial, less
        self.has_predicted = (
            old is not None and estimator.error_ratio(history, old.model, model, since) < HELD_OUT
        )
        self.is_validated = (
            self.has_predicted and uncertainty < CREDIBLE and self.is_complete(model)
        )
        self.is_validated &= self.makes_do or not estimator.includes_stop
        self.was_validated |= self.is_validated
        while cautious and uncertainty > CAUTIOUS and design.caution < 1e12:
            warier, less = self._judge(model, task, 30 * design.caution)
            if not less < 0.9 * uncertainty and design.caution > 1:
                break
            design, uncertainty = warier, less
        # Past 1, a standard deviation of the model's error could make its own law unstable.
        if uncertainty < (1 if cautious else math.inf):
            self._adopt(design, task)
        elif cautious and not (self.has_predicted or self.was_validated):
            self.design = None  # The old law is wrong, and there is none to take its place.
        elif old and onset != estimator.start:  # The newer data alone give no law, so all are kept.
            estimator.start = start
        return self.design

    @np.errstate(all="ignore")
    def _judge(self, model: Model, task: Task, caution: float = 1.0) -> tuple[Design, float]:
        """A law for this model, and its `ClosedLoop.uncertainty`: infinite if none can be made."""
        design = Design(model, self._config, task.chain, caution)
        try:
            uncertainty = design.uncertainty
        except np.linalg.LinAlgError:
            return design, math.inf
        return design, math.inf if math.isnan(uncertainty) else uncertainty

    def improve(self, task: Task) -> None:
        """Under a learner, a new model takes over only if it is credible and better."""
        history, estimator, old = task.history, self.estimator, self.design
        if not (history and self._adapts):
            return
        if self.is_recursive:
            if not self._config.settings.supervised and self.is_refuted(task):
                self.refit(task, cautious=False)
                self.is_recursive = self.design is None or not self.design.model.is_identified
                self.was_validated = True
        elif old and history.end >= estimator.due_at(False):
            for model, start, gain in estimator.challengers(history, old.model):
                design, uncertainty = self._judge(model, task)
                # A proven model gives way only to a far better or a far surer one.
                limit = CREDIBLE / 2 if gain > CHANGE else 0.8 * old.uncertainty * (gain > 0)
                if uncertainty <= limit and self._agrees(model, old.model):
                    if start != estimator.start:
                        self._note_change(task, start)
                        estimator.start, estimator.onset = start, None
                    self._adopt(design, task)
                    return

    def is_reversed(self, task: Task, row: int) -> bool:
        """Whether open-loop data from this row on show that the inputs end up acting the other way.

        A model that knows only the start of an inverse response has that sign wrong.
        """
        assert self.design is not None
        assert task.history is not None
        found = self.estimator.fit_alone(task.history, row)
        return bool(
            found
            and self._has_turned(found, self.design.model)
            and self._judge(found, task)[1] < CAUTIOUS
        )

    def _has_turned(self, *models: Model) -> bool:
        config = self._config
        effects = [config.Q_root @ m.input_lags.sum(axis=0) * config.effort for m in models]
        return bool(np.vdot(*effects) < 0)

    def _agrees(self, new: Model, old: Model) -> bool:
        """Whether the inputs keep their effects and their sign.

        Data from a calm loop can fit the inverse of its own law, whose sign is the opposite. A sign
        that has really turned is soon noticed by the supervisor, which then starts over.
        """
        has_turned = self._config.settings.supervised and self._has_turned(new, old)
        return bool((new.responds >= old.responds).all() and not has_turned)

    def _note_change(self, task: Task, row: int) -> None:
        self.notes = [notes.changed(task.status.tick - (task.status.rows - row))]
