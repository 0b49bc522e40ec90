"""The supervisor: which law acts on the plant, and with how much excitation.

No model acts freely before it has predicted data that it was not fitted on, and none is trusted for
good. Each review asks the present mode for an `Event`, and `TRANSITIONS` says what follows.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

import numpy as np

from lossyloop.controller import notes
from lossyloop.controller.estimation.estimator import SETTLED
from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.model import Model
from lossyloop.controller.estimation.tracking import FROZEN
from lossyloop.controller.excitation import Excitation
from lossyloop.controller.laws.feedback import Design, Law
from lossyloop.controller.laws.target import Target, limited_target, plain_target
from lossyloop.controller.learner import FOREVER, Plan
from lossyloop.controller.learners.pid import PID
from lossyloop.controller.modeller import Modeller
from lossyloop.controller.monitor import Monitor, ResponseTest, runs_the_wrong_way
from lossyloop.controller.planner import Planner, Task
from lossyloop.controller.settings import Configuration
from lossyloop.controller.state import Records
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.errors import InputError


class Mode(StrEnum):
    COMMISSIONING = auto()  # test moves, to find out whether and how the plant responds
    BASELINE = auto()  # the user's PID or gain, or else a cautious law, with bounded excitation
    LEARNED = auto()  # the learner's law
    FAULT = auto()  # the safe input, for good


class Event(Enum):
    RESPONDS = "each input has shown its effect"
    UNSTABLE = "the plant is unstable, so the learner starts on it with its own larger dither"
    VALIDATED = "the model has predicted new data, and its law is robust to what is still unsure"
    WORSE = "the plant does not behave as its model says"
    NO_MODEL = "no model explains the plant any more"
    STUCK = "an output does not follow its input, so its response is tested"
    CONFIRMED = "the output follows its input after all"
    SILENT = "the plant does not respond"
    RUNAWAY = "the plant runs away faster than it can be learned"
    WRONG_SIGN = "the PID drives the plant away from its setpoint"
    OUTDATED = "a frozen law does worse than its model said, and there is no PID to take over"


TRANSITIONS = {
    (Mode.COMMISSIONING, Event.RESPONDS): Mode.BASELINE,
    (Mode.COMMISSIONING, Event.UNSTABLE): Mode.BASELINE,
    (Mode.COMMISSIONING, Event.CONFIRMED): Mode.LEARNED,
    (Mode.COMMISSIONING, Event.SILENT): Mode.FAULT,
    (Mode.COMMISSIONING, Event.RUNAWAY): Mode.FAULT,
    (Mode.BASELINE, Event.VALIDATED): Mode.LEARNED,
    (Mode.BASELINE, Event.NO_MODEL): Mode.COMMISSIONING,
    (Mode.BASELINE, Event.STUCK): Mode.COMMISSIONING,
    (Mode.BASELINE, Event.SILENT): Mode.FAULT,
    (Mode.BASELINE, Event.WRONG_SIGN): Mode.FAULT,
    (Mode.LEARNED, Event.WORSE): Mode.BASELINE,
    (Mode.LEARNED, Event.STUCK): Mode.COMMISSIONING,
    (Mode.LEARNED, Event.OUTDATED): Mode.FAULT,
}

TRUST_REGION = 2.0  # a cautious law may go so many times as far as any input that has been tried
BRISK = 0.15  # of the error, in two ticks
SPECK = 0.005
CALM_TICKS = 256  # between reviews, while all is well


class Orders(NamedTuple):
    """What the ticks are to do from now on."""

    plan: Plan | None  # a new episode; its gain counts only where there is no `law`
    review: "Review | None" = None


class Review(NamedTuple):
    mode: Mode
    reason: str
    design: Design | None  # the model and the observer
    law: Law | None
    pid_acts: bool
    bounds: Matrix  # on the law's inputs
    next_at: int
    gain: Matrix  # the learner's, for a checkpoint
    notes: list[str]
    relearn_from: int | None  # see `Modeller`
    may_overrule_pid: bool  # the limit filter may, if the model is robust and one has predicted
    resumes_in: Mode  # after a restart: the mode, or the one that a response test interrupted


class Supervisor:
    def __init__(
        self, config: Configuration, modeller: Modeller, planner: Planner, loops: Records
    ) -> None:
        settings = self._settings = config.settings
        self._config, self.modeller, self.planner, self._loops = config, modeller, planner, loops
        self._excitation, self._monitor = Excitation(config), Monitor(config)
        self._test: ResponseTest | None = None
        self._mode_before = Mode.COMMISSIONING
        self._known: Model | None = None  # what commissioning has found so far
        self._centre = config.safe_input  # of the test moves
        self._bounds = config.input_limits  # on a learner's inputs
        self._entered, self._setbacks = (0, 0), 0  # the row, and the count of deliveries
        self._notes: dict[object, str] = {}
        self._timeout = settings.response_ticks(config.period_s)
        self.mode, self.reason = Mode.LEARNED, "the start of the run"
        if settings.supervised or issubclass(settings.learner, PID):
            self.mode = Mode.COMMISSIONING if settings.starts_blind else Mode.BASELINE

    def resume(self, mode: Mode, design: Design | None, gain: Matrix) -> None:
        """Carry on from a checkpoint. After a fault, or with nothing learned, start afresh."""
        if self._settings.freeze and mode != Mode.LEARNED:
            raise InputError(
                f"freeze: the saved controller is in {mode}, and has learned no law yet"
            )
        if issubclass(self._settings.learner, PID):
            return
        if self._settings.supervised and mode != Mode.LEARNED:
            if design and mode == Mode.BASELINE:
                self.mode = mode
                self.modeller.resume(design, validated=False)
            return
        self.mode = Mode.LEARNED
        self.modeller.resume(design, validated=True)
        layout = design.layout if design else self.modeller.layout
        if gain.shape == (layout.inputs, layout.states):
            self.planner.start(
                layout, None if len(self._loops) or not self._settings.supervised else gain
            )
            self.planner.gain = gain
        elif design:  # It was another kind of learner's.
            self.planner.gain = design.gain
        else:
            raise InputError("the saved controller is damaged: its gain does not fit its model")

    def __call__(self, task: Task) -> Orders:
        if task.history is None:  # Only an episode has ended.
            return self._next_episode(task)
        self.modeller.take_note(task)
        if (design := self.modeller.design) and task.sensors is not None and not self._test:
            self._monitor.watch(
                task.history, task.status, design, self.modeller.load(task), task.sensors
            )
            if not self.modeller.was_validated:
                self._monitor.calm = None
        if not self._settings.supervised:
            self.modeller.improve(task)
        looks = {
            Mode.COMMISSIONING: self._commissioning,
            Mode.BASELINE: self._baseline,
            Mode.LEARNED: self._learned,
        }
        while self._settings.supervised and self.mode in looks:  # Each mode has one look.
            if (event := looks.pop(self.mode)(task, task.history)) is None:
                break
            self._mode_before, self._entered = self.mode, _clock(task)
            self.mode = TRANSITIONS[self.mode, event]
            self.reason = self._notes.get(Mode.FAULT, event.value)
            self._monitor.onset, harmless = None, np.abs(task.history.before[-64:] - self._centre)
            self._excitation.restart(task.status.delivered, np.median(harmless, axis=0))
        return self._orders(task, task.history)

    # What ends each mode.

    def _commissioning(self, task: Task, history: History) -> Event | None:
        if self._test:
            return self._judge(self._test, task, history)
        # A response counts once it is more than a speck beside the way that there is to go.
        errors = (history.since(self._entered[0]).y - history.setpoint[-1]) / self._config.tolerance
        moved, way = np.fmax.reduce(errors) - np.fmin.reduce(errors), np.fmin.reduce(np.abs(errors))
        is_speck = np.linalg.norm(moved) < SPECK * np.linalg.norm(way)
        self._known = model = (
            None if is_speck else self.modeller.first_model(task, self._excitation.has_chased)
        )
        is_textbook = self.modeller.is_recursive and not task.status.constant
        if is_textbook and self._excitation.is_plainly_unstable:
            return Event.UNSTABLE
        if model and self.modeller.is_complete(model):
            if self.modeller.is_recursive and not self._excitation.has_chased:
                self.planner.start(model.layout, Design(model, self._config, task.chain).gain)
            return Event.RESPONDS
        if self._excitation.is_outrun:
            return self._fail(Event.RUNAWAY, notes.RUNAWAY)
        return self._wait(task)

    def _wait(self, task: Task) -> Event | None:
        """When the time is up, make do with the inputs that have responded, if any has."""
        if self._has_timed_out(task) and not self._may_be_slow(task):
            if not (self.modeller.design or self._known):
                return self._fail(Event.SILENT, notes.silent(self._config))
            self.modeller.makes_do = True
        return None

    def _baseline(self, task: Task, history: History) -> Event | None:
        modeller, own = self.modeller, len(self._loops) > 0
        if modeller.is_recursive:
            return Event.VALIDATED if modeller.is_determined(task) else None
        if self._settings.freeze:  # Once the PID has taken over, it keeps the plant.
            return None if self._setbacks else Event.VALIDATED
        if (design := modeller.refit(task, cautious=not own)) is None:
            return self._wait(task) if own else Event.NO_MODEL
        # The user's law first has time to bring the plant to where the model is needed.
        probation = (2**self._setbacks - (not own)) * design.recovery_ticks
        # A cautious law first gets near the setpoint, or has a good try.
        is_far = not own and self._out_of_reach(history).any()
        # So does one with several inputs, whose joint effect may turn round only after a while.
        is_multiple = not own and len(self._config.R) > 1
        unseen = 3 * max(design.model.delays) * (not own)  # Its own effect must have time to show.
        probation += max(4 * design.recovery_ticks * is_far, SETTLED * is_multiple, unseen)
        ready = modeller.is_validated and history.end - self._entered[0] >= probation
        if self._settings.pid and self._has_wrong_sign(history, design, ready):
            return self._fail(Event.WRONG_SIGN, notes.WRONG_SIGN)
        # A model that cannot explain why the PID works has the plant's sign wrong.
        is_proven = bool(self._settings.pid) and not self._setbacks
        if ready and not (is_proven and runs_the_wrong_way(self._loops, design)):
            return Event.VALIDATED
        if not is_far and self._is_stuck(task, history, self._target(task, design)):
            return Event.STUCK
        return self._wait(task)

    def _learned(self, task: Task, history: History) -> Event | None:
        modeller, monitor, design = self.modeller, self._monitor, self.modeller.design
        if design and (monitor.onset is not None or _is_still(task)):
            target, load = self._target(task, design), modeller.load(task)
            if not self._settings.freeze and (
                monitor.is_astray(history, design, target, load)
                or (not modeller.is_recursive and monitor.is_losing(history, self._entered[0]))
            ):
                self._setbacks += 1
                modeller.is_validated = False
                return Event.WORSE
            if self._is_stuck(task, history, target):
                return Event.STUCK
        if modeller.is_refuted(task):
            return Event.WORSE
        if design and monitor.is_worse(history, task.status, design):
            if self._settings.freeze and not len(self._loops):
                return self._fail(Event.OUTDATED, notes.OUTDATED)
            self._notes[Event.WORSE] = notes.handed_back(task.status.tick)
            self._setbacks += 1
            if not self._settings.freeze:
                self._start_over(task, history, monitor.onset or 0)
            return Event.WORSE
        modeller.improve(task)
        return None

    def _is_stuck(self, task: Task, history: History, target: Target) -> bool:
        if (design := self.modeller.design) and task.sensors is not None:
            load = self.modeller.load(task)
            self._test = self._monitor.suspect(history, design, target, load, task.sensors)
        return self._test is not None

    def _judge(self, test: ResponseTest, task: Task, history: History) -> Event | None:
        assert task.sensors is not None
        share, error = test.gain(history)
        frozen = bool(task.sensors["repeats"][test.sensor] >= history.end - test.row)
        errors = (
            np.abs(history.since(test.row - 1).y - history.setpoint[-1]) / self._config.tolerance
        )
        is_unproven = not (self._monitor.has_rested or self._settings.freeze)
        if np.delete(errors[-1] > np.nansum(errors[0]) + 3, test.sensor).any():
            share, error = -1.0, 0.0  # Another output is getting away, so the model is wrong.
            frozen = False
        elif test.was_frozen and not frozen:
            share, error = 1.0, 0.0
        elif history.end < test.shows_at:
            return None
        elif is_unproven and not frozen and self.modeller.is_reversed(task, test.row):
            share, error = -1.0, 0.0
        if frozen or abs(share) < max(5 * error, 0.1):
            if (history.end < test.ends_at or error > 0.1) and not self._has_timed_out(task):
                return None
            cause = notes.unresponsive(self._config, test.sensor, test.actuator, frozen)
            return self._fail(Event.SILENT, cause)
        self._test, self._monitor.calm, self._monitor.onset = None, None, None
        if share > 0.3 or self._settings.freeze:
            was_withdrawn = self._setbacks and self._mode_before == Mode.BASELINE
            return Event.RESPONDS if was_withdrawn else Event.CONFIRMED
        self._start_over(task, history, test.row)
        return Event.RESPONDS

    def _has_wrong_sign(self, history: History, design: Design, validated: bool) -> bool:
        """Whether the model says so, and the error bears it out."""
        errors = np.nan_to_num((history.y - history.setpoint) / self._config.tolerance)
        sizes = np.linalg.norm(errors, axis=1)
        noise = np.linalg.norm(np.sqrt(design.model.innovation_variance) / self._config.tolerance)
        first, now = max(float(np.median(sizes[:3])), 20 * noise), sizes[-3:].min()
        simple = len(set(self._loops["actuator"])) == len(self._loops)
        grows = simple and now > max(1.5 * first, 0.9 * np.sort(sizes)[-3:][0])
        # A PID is not blamed on the word of a wild model, nor of an untried one while it does well.
        grows &= design.uncertainty < 1 and (now > 1 or self.modeller.has_predicted)
        # Loops that share an input may nearly cancel, so a small error in the model can flip them.
        stays = validated and not self._setbacks and now > (0.9 if simple else 10) * first
        return bool(grows or stays) and runs_the_wrong_way(self._loops, design)

    def _may_be_slow(self, task: Task) -> bool:
        """Unless a timeout is stated, a plant that is moving its way gets ten times as long."""
        assert task.history is not None
        errors = np.abs(task.history.y - task.history.setpoint) / self._config.tolerance
        first, last = (np.nanmedian(part.sum(axis=1)) for part in (errors[:64], errors[-64:]))
        waited, stated = task.status.delivered - self._entered[1], self._settings.response_timeout_s
        return bool(stated is None and last < 0.9 * first and waited < 10 * self._timeout)

    def _has_timed_out(self, task: Task) -> bool:
        return bool(task.status.delivered - self._entered[1] >= self._timeout)

    def _fail(self, event: Event, cause: str) -> Event:
        self._notes[Mode.FAULT] = cause
        return event

    def _start_over(self, task: Task, history: History, row: int) -> None:
        """Forget the model, and what came before this row but for the input that held the plant."""
        self._centre = np.median(history.since(row - 32).before[:32], axis=0)
        self._monitor.calm, self._known = None, None
        self.modeller.forget(task, row)

    # What acts in each mode.

    def _orders(self, task: Task, history: History) -> Orders:
        config, modeller, excitation = self._config, self.modeller, self._excitation
        design, delivered, rows = modeller.design, task.status.delivered, history.end
        own = len(self._loops) > 0 and not modeller.is_recursive
        pid_acts, bounds = own and self.mode == Mode.BASELINE, config.input_limits
        next_at, law, dither = modeller.due_at(task, self.mode != Mode.LEARNED), None, None
        if self.mode == Mode.FAULT:
            law, next_at = self._open_loop(config.safe_input), FOREVER
        elif self._test:
            law, dither = self._open_loop(self._test.steady), self._test.moves(rows)
            next_at = rows + self._test.look
        elif self.mode == Mode.LEARNED or (self.mode == Mode.BASELINE and modeller.is_recursive):
            return self._learner_orders(task, history, next_at)
        elif pid_acts:
            law = self._open_loop(config.safe_input * (not self._settings.pid))
            if self._settings.supervised and not self._settings.freeze:
                dither = excitation.square_wave(history, delivered, design, self._loops)
        else:
            law, bounds = self._cautious_law(task, history)
            if self.mode == Mode.BASELINE:
                dither = excitation.square_wave(history, delivered, design, self._loops)
            else:
                recent = history.since(self._entered[0])
                dither, wait = excitation.test_moves(recent, delivered, self._known)
                left = self._timeout - (delivered - self._entered[1])
                next_at = rows + (min(wait, int(left) + 1) if left > 0 else wait)
        plan = Plan(law.gain, dither=dither)
        return Orders(plan, self._review(law, pid_acts, bounds, next_at))

    def _open_loop(self, u: Vector) -> Law:
        layout = self.modeller.layout
        zeros = np.zeros((layout.inputs, layout.states + layout.outputs))
        return Law(zeros, zeros[:, : layout.outputs], u)

    def _cautious_law(self, task: Task, history: History) -> tuple[Law, Matrix]:
        """The law of a model that is not yet validated, kept near the data that it came from."""
        design, limits = self.modeller.design, self._config.input_limits
        if design is None:
            return self._open_loop(self._centre), limits
        data, setpoint = history.since(self.modeller.estimator.start), history.setpoint[-1]
        target = self._target(task, design) if design.is_unstable else design.target(setpoint)
        law = design.law(design.gain, target)
        if self._excitation.has_chased:  # Holding back for long would lose the plant.
            return law, self._trial_bounds(task, history)
        shown = data.before[: max(len(data.y) - design.response_ticks, len(data.y) // 2)]
        reach = np.abs(shown - self._centre).max(axis=0, initial=0)
        # The input's range narrows while the error is at its worst, if the plant calms by itself.
        # It widens while the plant hardly moves, or moves as the last model said.
        errors = np.nan_to_num(np.abs(data.y - setpoint) / self._config.tolerance).sum(axis=1)
        if errors[-3:].max() > 1.5 * np.median(errors) and not design.is_unstable:
            reach /= TRUST_REGION
        elif np.ptp(errors[-3:]) < BRISK * errors[-1] or self.modeller.has_predicted:
            # It widens more slowly where an overshoot of the way so far would pass a limit.
            bounds = self._config.limits
            room = np.minimum(setpoint - bounds.state_min, bounds.state_max - setpoint)
            share = (room / (np.nanmax(np.abs(data.y - setpoint), axis=0) + 1e-300)).min()
            reach *= TRUST_REGION ** np.clip(share, 0.4, 1) ** 2
        # An unstable plant needs more than the input that holds it. A young model cannot tell how
        # several inputs would share that.
        if design.is_unstable and len(reach) == 1:
            here = self.modeller.state(task)[: len(setpoint)]
            holding = design.target(here).at(self.modeller.load(task), here)[len(here) :]
            reach = np.fmax(reach, TRUST_REGION * np.abs(holding - self._centre))
        if self.mode == Mode.COMMISSIONING:
            spare = self._settings.max_test_input - self._excitation.amplitude
            reach = np.minimum(reach, spare.clip(0))
        bounds = np.clip([self._centre - reach, self._centre + reach], *limits)
        return law._replace(bias=law.bias - law.reference @ self._out_of_reach(history)), bounds

    def _out_of_reach(self, history: History) -> Vector:
        """How far the setpoint lies beyond the outputs' trust region, which starts with a model."""
        y, setpoint = history.since(self.modeller.estimator.start).y, history.setpoint[-1]
        low, high = np.fmin.reduce(y), np.fmax.reduce(y)
        room = TRUST_REGION * (high - low) * (self.mode != Mode.COMMISSIONING)
        beyond = np.nan_to_num(setpoint - setpoint.clip(low - room, high + room))
        return np.array(beyond * (self._config.tolerance < np.inf))

    def _learner_orders(self, task: Task, history: History, next_at: int) -> Orders:
        design, rows, plan, law = self.modeller.design, history.end, None, None
        is_new = self._entered[0] == rows or self.modeller.changed_at == rows
        if design:
            self._setpoint = history.setpoint[-1]
            self._steady = target = self._target(task, design)
            self._report(task, history, design, target)
            # With every input at its limit, a stable plant is not hurried to where it must end up.
            if len(target.shortfalls) == design.layout.inputs and not design.is_unstable:
                self._steady = design.target(self._setpoint)
            unsettled = self._monitor.onset is not None or target.shortfalls or _is_still(task)
            wait = max(design.recovery_ticks // 4, 4) if unsettled else CALM_TICKS
            next_at = min(next_at, rows + wait)
        if task.status.episode_due or is_new:
            plan = self._plan(task)
        if design:
            law = design.law(self.planner.gain, self._steady)
            # Even a learner that is left to itself cannot reach a setpoint by an unknown input.
            blind = self._setpoint.any() and not design.model.responds.any()
            if blind and not self._settings.freeze and (plan is None or plan.dither is None):
                dither, wait = self._excitation.test_moves(history, task.status.delivered, None)
                plan, next_at = (plan or self._plan(task))._replace(dither=dither), rows + wait
        self._bounds = self._trial_bounds(task, history)
        return Orders(plan, self._review(law, False, self._bounds, next_at))

    def _trial_bounds(self, task: Task, history: History) -> Matrix:
        """A law that sees no effect raises its input steeply, but the effect may only be late.

        So on trial its input is bounded by the largest so far, or by `max_input` for each
        `max_error` of error if that is more. The bound doubles for each tick until the next review.
        """
        config = self._config
        if not self.modeller.is_on_trial(task):
            return config.input_limits
        ticks = self.modeller.due_at(task, True) - history.end
        error = np.fmax.reduce(np.abs(history.y - history.setpoint) / config.tolerance, axis=None)
        tried = np.abs(history.before - self._centre).max(axis=0)
        reach = TRUST_REGION**ticks * np.fmax(tried, error * config.effort)
        return np.array([self._centre - reach, self._centre + reach]).clip(*config.input_limits)

    def _next_episode(self, task: Task) -> Orders:
        plan, design = self._plan(task), self.modeller.design
        if design is None:
            return Orders(plan)
        law = design.law(plan.gain, self._steady)
        return Orders(plan, self._review(law, False, self._bounds, task.status.review_at))

    def _plan(self, task: Task) -> Plan:
        planner, design = self.planner, self.modeller.design
        centre: Vector | float = 0.0
        if self._settings.freeze:
            return Plan(planner.gain)
        if design:
            steady = self._steady.at(self.modeller.load(task), self._setpoint)
            centre = design.layout.steady()[: design.layout.states] @ steady
            task = task._replace(estimate=self.modeller.state(task))
        held = planner.gain
        plan = planner.plan(task, design, centre)
        if self.mode == Mode.BASELINE:  # The learner's dither, but not yet its gain.
            planner.gain = held
            return plan._replace(gain=held)
        return plan

    def _target(self, task: Task, design: Design) -> Target:
        assert task.history is not None
        setpoint, load = task.history.setpoint[-1], self.modeller.load(task)
        if not design.model.responds.any():
            return plain_target(self._config)
        free = design.target(setpoint)
        target = limited_target(
            design.model, self._config, free, load, setpoint, design.delivery, design.is_unstable
        )
        # A stable plant may try for any setpoint. An input is pinned once it has met its limit.
        lately = task.history.before[-max(design.recovery_ticks // 4, 8) :]
        met = (lately[:, None] == self._config.input_limits).any(axis=(0, 1))
        is_shown = design.is_unstable or all(met[each.actuator] for each in target.shortfalls)
        return target if is_shown else free

    def _report(self, task: Task, history: History, design: Design, target: Target) -> None:
        """A setpoint is called unreachable only once the loop has settled short of it."""
        key, lately = (
            self._setpoint.tobytes(),
            history.since(history.end - 2 * design.recovery_ticks),
        )
        tested = self._monitor.tested == key or not self._settings.supervised
        shown = tested or design.is_unstable or not target.shortfalls
        if (lately.setpoint != self._setpoint).any() or history.end < 3 * design.recovery_ticks:
            return
        expected = target.at(self.modeller.load(task), self._setpoint)[: len(self._setpoint)]
        note = notes.unreachable(self._config, design, target, lately, expected)
        self._notes.pop(key, None)
        if note and shown:
            self._notes = dict([*self._notes.items()][-7:]) | {key: note}

    def _review(self, law: Law | None, pid_acts: bool, bounds: Matrix, next_at: int) -> Review:
        relearn_from, self.modeller.relearn_from = self.modeller.relearn_from, None
        told = [*self._notes.values(), *self.modeller.notes]
        design = self.modeller.design
        may_overrule_pid = bool(
            pid_acts and self.modeller.has_predicted and design and design.uncertainty < 1
        )
        is_tested = self._test is not None and self.mode != Mode.FAULT
        return Review(
            self.mode, self.reason, design, law, pid_acts, bounds, next_at,
            self.planner.gain, told, relearn_from, may_overrule_pid,
            self._mode_before if is_tested else self.mode,
        )  # fmt: skip


def _clock(task: Task) -> tuple[int, int]:
    return task.status.rows, task.status.delivered


def _is_still(task: Task) -> bool:
    return task.sensors is not None and bool((task.sensors["repeats"] >= FROZEN).any())
