"""Learn to control an unknown linear plant over a link that loses packets.

The names below are imported when first used, so that importing this package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lossyloop.core.errors import InputError, NotStabilizable

if TYPE_CHECKING:
    from lossyloop.controller.controller import Controller
    from lossyloop.controller.episodes import EpisodicLearner
    from lossyloop.controller.learner import Learner, Plan, Situation
    from lossyloop.export.model import learned_model
    from lossyloop.identification.fit import identify
    from lossyloop.identification.starter import write_scenario
    from lossyloop.lqr import max_drop_rate, max_mean_burst_length, solve_riccati
    from lossyloop.replaying import replay
    from lossyloop.runs import open_run
    from lossyloop.scenario import Scenario, load_scenario
    from lossyloop.simulation import simulate
    from lossyloop.summary import Summary

__version__ = "0.1.0"

_HOMES = {
    "Controller": "controller.controller",
    "EpisodicLearner": "controller.episodes",
    "Learner": "controller.learner",
    "Plan": "controller.learner",
    "Scenario": "scenario",
    "Situation": "controller.learner",
    "Summary": "summary",
    "identify": "identification.fit",
    "learned_model": "export.model",
    "load_scenario": "scenario",
    "max_drop_rate": "lqr",
    "max_mean_burst_length": "lqr",
    "open_run": "runs",
    "replay": "replaying",
    "simulate": "simulation",
    "solve_riccati": "lqr",
    "write_scenario": "identification.starter",
}

__all__ = [
    "Controller", "EpisodicLearner", "InputError", "Learner", "NotStabilizable", "Plan", "Scenario",
    "Situation", "Summary", "identify", "learned_model", "load_scenario", "max_drop_rate", "max_mean_burst_length", "open_run",
    "replay", "simulate", "solve_riccati", "write_scenario",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lossyloop' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"lossyloop.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
