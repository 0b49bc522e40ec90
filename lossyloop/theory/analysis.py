"""What theory says of a scenario's true plant on its link, before any run."""

from dataclasses import dataclass

import numpy as np

from lossyloop.channel.faults.loss import Loss
from lossyloop.core.arrays import Matrix
from lossyloop.core.errors import InputError
from lossyloop.core.problem import Problem, burst_length
from lossyloop.scenario import Scenario, ScenarioLike, load_scenario
from lossyloop.theory.guarantee import MAX_GUARANTEE_STATES, Box, Guarantee, check_guarantee
from lossyloop.theory.limits import (
    burst_limit,
    drop_limit,
    has_finite_variance,
    radius,
    spectral_radius,
)
from lossyloop.theory.optimum import (
    Optimum,
    is_plain,
    linear_only,
    state_optimum,
    state_problem,
    true_problem,
    true_sensing,
)
from lossyloop.theory.sensing import (
    Sensing,
    error_covariance,
    measurement_limits,
    output_feedback_radius,
    predictor_gain,
)

_FILTER_NOTE = "The gain acts on a Kalman filter's estimate of the state."
_REPORT_NOTE = (
    " The optimal cost is for a filter that is always told the applied input. Here that report"
    " comes only with the next measurement that arrives, so a run costs more."
)


@dataclass(frozen=True)
class Analysis:
    """What depends on the optimal gain is None where there is no such gain."""

    feasible: bool | None  # None where neither a stable design nor a proof against one is known
    drop_rate: float
    mean_burst_length: float | None  # None where drops are independent
    on_drop: str
    max_drop_rate: float  # for independent drops
    max_drop_rate_in_bursts: float | None  # at the scenario's burst length
    max_mean_burst_length: float  # at the scenario's drop rate; infinite if any will do
    measurement_drop_rate: float
    max_measurement_drop_rate: float  # for independent losses; the lower of the next two
    measurement_drop_rate_bounds: tuple[float, float]  # equal where the limit is known exactly
    S: Matrix | None
    gain: Matrix | None
    optimal_cost: float | None
    spectral_radius: float | None
    finite_variance: bool | None
    guarantee: Guarantee | None
    notes: list[str]


def analyze(scenario: ScenarioLike) -> Analysis:
    scenario = load_scenario(scenario)
    if has_offset := scenario.source.get("plant", {}).get("offset") is not None:
        scenario = scenario.replace({"plant.offset": None})
    if (truth := state_problem(scenario)) is None or (model := scenario.plant.model) is None:
        raise InputError(linear_only(scenario, "plant: analysis"))
    (theta, problem), sensing = truth, true_sensing(scenario, model)
    optimum, bursts = state_optimum(theta, problem, model), _mean_burst_length(problem)
    guarantee, notes = _guarantee(scenario, problem)
    limits, exact = measurement_limits(sensing), model.is_ideal and not sensing.chain[0]
    feasible = optimum is not None and (exact or _is_feasible(sensing, theta, problem, optimum))
    cost = optimum.cost if optimum and feasible else None
    if optimum and feasible and not exact:
        cost = _output_feedback_cost(sensing, scenario.Q, problem, optimum)
        notes.append(_FILTER_NOTE + _REPORT_NOTE * bool(sensing.chain[0] and problem.drop_rate))
    if has_offset:
        notes.append("The offset is left out. It moves the mean, but not the gain or the limits.")
    if not is_plain(scenario, (Loss,)):
        notes.append(
            "These figures allow for steady losses on the best link, and for none of the "
            "scenario's other faults and options."
        )
    best = optimum if feasible is not False else None
    return Analysis(
        feasible=feasible,
        drop_rate=problem.drop_rate,
        mean_burst_length=bursts,
        on_drop=scenario.plant.actuation.on_drop,
        max_drop_rate=drop_limit(theta, problem),
        max_drop_rate_in_bursts=drop_limit(theta, problem, bursts) if bursts else None,
        max_mean_burst_length=burst_limit(theta, problem, problem.drop_rate),
        measurement_drop_rate=sensing.dual[1].drop_rate,
        max_measurement_drop_rate=limits[0],
        measurement_drop_rate_bounds=limits,
        S=best.S if best else None,
        gain=best.gain if best else None,
        optimal_cost=cost,
        spectral_radius=spectral_radius(theta, problem, best.gain) if best and exact else None,
        finite_variance=has_finite_variance(theta, problem, best.gain) if best and exact else None,
        guarantee=guarantee,
        notes=notes,
    )


def _is_feasible(sensing: Sensing, theta: Matrix, problem: Problem, best: Optimum) -> bool | None:
    """Whether output feedback can stabilise a plant that state feedback can. None if unknown."""
    growth, (first, again) = radius(sensing.A), sensing.chain
    if growth < 1:
        return True
    if (first and again * growth**2 >= 1) or not measurement_limits(sensing)[0]:
        return False
    if predictor_gain(sensing) is None:
        return None
    if not (first and problem.drop_rate):  # The applied input is always known.
        return True
    return output_feedback_radius(sensing, theta, problem, best.gain) < 1 or None


def _output_feedback_cost(sensing: Sensing, Q: Matrix, problem: Problem, best: Optimum) -> float:
    """The full-state cost, plus that of the filter's error and of the sensors' own noise."""
    gain = best.gain[:, : len(sensing.A)]
    error = np.vdot(best.H, gain @ error_covariance(sensing) @ gain.T)
    return float(best.cost + (1 - problem.drop_rate) * error + np.vdot(Q, sensing.V))


def _mean_burst_length(problem: Problem) -> float | None:
    return burst_length(problem.drop_after_delivery, problem.drop_after_drop)


def _guarantee(scenario: Scenario, problem: Problem) -> tuple[Guarantee | None, list[str]]:
    """For a box prior: the guarantee, or a note on why there is none."""
    _, _, low, high = scenario.controller.prior
    if not np.isfinite([low, high]).any():
        return None, []
    if not np.isfinite([low, high]).all():
        return None, ["The guarantee needs all of A_min, A_max, B_min and B_max in the prior."]
    if not true_problem(scenario) or scenario.channel.measurements.usual.get(Loss):
        return None, ["The guarantee covers only a state that is measured exactly in every tick."]
    if problem.hold.any() or _mean_burst_length(problem):
        return None, ["The guarantee covers only independent drops, with zero input on a drop."]
    if len(low) > MAX_GUARANTEE_STATES:
        return None, [f"The guarantee is searched for up to {MAX_GUARANTEE_STATES} states."]
    return check_guarantee(Box(low, high, scenario.Q, scenario.R), problem.drop_rate), []
