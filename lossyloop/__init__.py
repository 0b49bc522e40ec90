"""Learn to control an unknown linear plant over a link that loses packets.

The names below are imported when first used, so that importing this package is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lossyloop.core.errors import InputError, NotStabilizable
from lossyloop.core.version import __version__

if TYPE_CHECKING:
    from lossyloop.analysis import analyze as analyze
    from lossyloop.controller.controller import Controller as Controller
    from lossyloop.controller.learner import Learner as Learner
    from lossyloop.controller.learner import Plan as Plan
    from lossyloop.controller.learner import Situation as Situation
    from lossyloop.controller.methods.episodes import EpisodicLearner as EpisodicLearner
    from lossyloop.export.model import learned_model as learned_model
    from lossyloop.identification.fit import identify as identify
    from lossyloop.identification.starter import write_scenario as write_scenario
    from lossyloop.lqr import max_drop_rate as max_drop_rate
    from lossyloop.lqr import max_mean_burst_length as max_mean_burst_length
    from lossyloop.lqr import mean_square_radius as mean_square_radius
    from lossyloop.lqr import solve_riccati as solve_riccati
    from lossyloop.replaying import replay as replay
    from lossyloop.report import write_report as write_report
    from lossyloop.runs import open_run as open_run
    from lossyloop.scenario import Scenario as Scenario
    from lossyloop.scenario import load_scenario as load_scenario
    from lossyloop.simulation import simulate as simulate
    from lossyloop.study.sweeping import sweep as sweep
    from lossyloop.summary import Summary as Summary

_HOMES = {
    "Controller": "controller.controller",
    "EpisodicLearner": "controller.methods.episodes",
    "Learner": "controller.learner",
    "Plan": "controller.learner",
    "Scenario": "scenario",
    "Situation": "controller.learner",
    "Summary": "summary",
    "analyze": "analysis",
    "identify": "identification.fit",
    "learned_model": "export.model",
    "load_scenario": "scenario",
    "max_drop_rate": "lqr",
    "max_mean_burst_length": "lqr",
    "mean_square_radius": "lqr",
    "open_run": "runs",
    "replay": "replaying",
    "simulate": "simulation",
    "solve_riccati": "lqr",
    "sweep": "study.sweeping",
    "write_report": "report",
    "write_scenario": "identification.starter",
}

__all__ = ["InputError", "NotStabilizable", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lossyloop' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"lossyloop.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
