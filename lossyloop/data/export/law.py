"""A run's last law as it runs alone: with integral action, in deviations from an equilibrium."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space

from lossyloop.controller.estimation.estimate import Estimate
from lossyloop.controller.laws.linear import LinearLaw
from lossyloop.controller.laws.target import priorities
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.errors import InputError
from lossyloop.core.layout import Layout
from lossyloop.core.record import Event
from lossyloop.results.runs import Run
from lossyloop.scenario import Scenario

FASTEST_LOAD_GAIN = 0.05  # of the load estimate that a plain gain is given, in a tick
SIGNIFICANT = 3.0  # standard errors
READINGS = 100_000
SETTLING, LONGEST_RESPONSE = 4.0, 10_000  # time constants of the loop, and ticks


@dataclass(frozen=True)
class FrozenLaw:
    """`linear` without its constant terms, which vanish at the equilibrium (y, u, setpoint).

    Deviations from it are small, so they keep their digits in single precision.
    """

    linear: LinearLaw
    layout: Layout  # of the states before the loads
    y: Vector
    u: Vector
    setpoint: Vector  # the run's last
    radius: float  # of the state feedback's slowest pole
    input_per_load: Matrix  # in the steady state
    readings: Matrix  # the run's latest
    scenario: Scenario

    @property
    def held(self) -> NDArray[np.bool_]:
        """The sensors whose setpoint counts."""
        return self.scenario.Q.diagonal() > 0

    @property
    def move(self) -> Vector:
        """The largest change of each input in a tick."""
        plant = self.scenario.plant
        return np.minimum(plant.slew_limit * (plant.period_s or 1.0), self.scenario.max_move)

    @property
    def setpoint_move(self) -> Vector:
        """The steepest ramp of each setpoint that the loop follows within `move`.

        A step that is clipped to `move` leaves no time to brake, and can set the loop oscillating.
        Along a ramp, the input changes by the slope times its own response to a step.
        """
        law, N = self.linear, self.layout.states
        x, inputs = np.zeros((N, len(self.y))), [0 * law.F]
        for _ in range(N + min(round(SETTLING / (1 - self.radius)), LONGEST_RESPONSE)):
            inputs.append(law.K[:, :N] @ x + law.F)
            x = law.A[:N, :N] @ x + law.B[:N] @ inputs[-1]
        with np.errstate(divide="ignore"):
            return np.asarray((self.move[:, None] / np.ptp(inputs, axis=0)).min(axis=0))


def last_snapshot(run: Run) -> Event:
    """The controller's last `estimate` event."""
    if (snapshot := run.controller.last_event("estimate")) is None:
        raise InputError(
            f"{run.folder} holds no model; if the controller ran elsewhere, copy its "
            "controller.* files in"
        )
    numbers = (snapshot["estimate"]["model"], snapshot["gain"], snapshot["bias"])
    if not all(np.isfinite(np.array(values, float)).all() for values in numbers):
        raise InputError(f"{run.folder}: the last model is not finite, as the run diverged")
    return snapshot


def frozen_law(run: Run) -> FrozenLaw:
    """Refuses a law that the run has not shown to work."""
    snapshot = last_snapshot(run)
    end = run.plant.last_event("end") or run.controller.last_event("end")
    if end and end["status"] in ("diverged", "tripped"):
        raise InputError(
            f"{run.folder} {end['status']} ({end['reason']}), so its law is not fit to run alone; "
            "export a run that held the plant"
        )
    if (mode := snapshot.get("mode", "learned")) != "learned":
        raise InputError(
            f"{run.folder} ended in the mode {mode!r}, so no learned law was in control; "
            f"let it learn for longer, with `lossyloop run --resume {run.folder}`"
        )
    if snapshot.get("law", True) is None and not run.controller.last_event("end"):
        raise InputError(
            f"{run.folder}: its controller is still running or was killed, so its whole law is not "
            f"recorded; export a finished run, such as `lossyloop run --resume {run.folder}`"
        )
    law, estimate = LinearLaw.of_snapshot(snapshot), Estimate.from_plain(snapshot["estimate"])
    N, (n, m) = estimate.layout.states, estimate.layout[:2]
    closed = law.A[:N, :N] + law.B[:N] @ law.K[:, :N]
    if (radius := np.abs(np.linalg.eigvals(closed)).max()) >= 1:
        raise InputError(
            f"{run.folder}: its last law does not stabilise its own model (a pole at "
            f"{radius:.4g}); export a run that held the plant"
        )
    if len(law.A) == N:
        law = _with_load_estimate(law, min((1 - radius) / 4, FASTEST_LOAD_GAIN))
    setpoint, gain = _last_setpoint(run), law.K[:, :N]
    settle = np.linalg.solve(np.eye(N) - closed, np.hstack([law.B[:N], np.eye(N, n)]))
    steady = np.vstack([settle[:n], gain @ settle + np.eye(m, m + n)])
    feedforward = _feedforward(steady, run.scenario, setpoint)
    of_load, F, _ = np.hsplit(feedforward, [n, 2 * n])
    if not (F.any() and (np.abs(estimate.B) > SIGNIFICANT * estimate.B_std).any()):
        raise InputError(
            f"{run.folder}: its model shows no sure effect of the inputs; learn for longer, with a "
            "learner that excites the plant, such as auto"
        )
    v = feedforward @ np.concatenate([estimate.offset, setpoint, [1.0]])
    y, u = np.split(steady @ np.append(v, estimate.offset), [n])
    return FrozenLaw(
        linear=replace(law, K=np.hstack([gain, of_load]), F=F, bias=0 * u, offset=0 * law.offset),
        layout=estimate.layout,
        y=y,
        u=u,
        setpoint=setpoint,
        radius=radius,
        input_per_load=steady[n:] @ np.vstack([of_load, np.eye(n)]),
        readings=run.controller.read(max(len(run.controller) - READINGS, 0))["x"],
        scenario=run.scenario,
    )


def _with_load_estimate(law: LinearLaw, load_gain: float) -> LinearLaw:
    """A plain gain's observer, with integral action added."""
    n, N = law.C.shape
    return replace(
        law,
        A=np.block([[law.A, law.C.T], [np.zeros((n, N)), np.eye(n)]]),
        B=np.pad(law.B, ((0, n), (0, 0))),
        C=np.eye(n, N + n),
        offset=np.zeros(N + n),
        L=np.vstack([law.L, load_gain * np.eye(n)]),
    )


def _feedforward(steady: Matrix, scenario: Scenario, setpoint: Vector) -> Matrix:
    """From (load, setpoint, 1) to the v in u = K x + v: least error first, and then least input.

    `steady` maps (v, load) to where (y, u) settle. The run's own feedforward will not do, as it
    makes up for lost commands, and gives up a setpoint that was out of reach.
    """
    n, m = len(scenario.Q), len(scenario.R)
    weights, basis = np.linalg.eigh(scenario.Q)
    errors = (basis * np.sqrt(weights.clip(0))).T * priorities(setpoint)
    inputs, safe = np.linalg.cholesky(scenario.R).T, scenario.plant.actuation.safe_input
    goals = np.hstack([-steady[:, m:], np.eye(n + m, n), np.pad(safe, (n, 0))[:, None]])
    effect = errors @ steady[:n, :m]
    nearest, free = np.linalg.pinv(effect) @ errors @ goals[:n], null_space(effect)
    excess = inputs @ (steady[n:, :m] @ nearest - goals[n:])
    return np.asarray(nearest - free @ np.linalg.pinv(inputs @ steady[n:, :m] @ free) @ excess)


def _last_setpoint(run: Run) -> Vector:
    """The record has a change from the live view, which the scenario has not."""
    last = run.plant.read(max(len(run.plant) - 1, 0))
    if len(last) and last["setpoint"].size:
        return np.array(last["setpoint"][0])
    return np.array(run.scenario.setpoints.at(run.scenario.steps) or np.zeros(len(run.scenario.Q)))
