"""A scenario: the plant, cost, channel, controller and run, read from TOML or from a dict."""

import copy
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lossyloop import scenarios
from lossyloop.channel.outcome import Context
from lossyloop.channel.settings import CHANNEL_KEYS, ChannelSettings, read_channel
from lossyloop.core.arrays import Matrix, Vector, as_array, as_weight
from lossyloop.core.calls import checked_call
from lossyloop.core.errors import InputError
from lossyloop.core.layout import Layout
from lossyloop.core.section import Section, suggest
from lossyloop.data.tables.profile import read_profile
from lossyloop.data.tables.trace import read_trace
from lossyloop.plant.setpoints import Setpoints, check_setpoints, read_setpoints
from lossyloop.plant.settings import MAX_RATE_HZ, PLANT_KEYS, PlantSettings, read_plant
from lossyloop.plant.systems import expand_system

if TYPE_CHECKING:
    from lossyloop.controller.settings import ControllerSettings

MAX_FILE_BYTES = 8 << 20
MAX_STEPS = 10**10
DEFAULT_STEPS = 2000
UNNAMED = "scenario"  # the name of one that is given as a dict

_TABLES = ("plant", "cost", "channel", "controller", "run")
_COST_KEYS = ("Q", "R", "max_error", "max_input", "soft_min", "soft_max", "max_move")
_RUN_KEYS = ("steps", "seed", "rate_hz", "setpoint", "schedule", "profile")


@dataclass(frozen=True)
class Scenario:
    name: str
    plant: PlantSettings
    Q: Matrix
    R: Matrix
    soft_min: Vector  # for each sensor; infinite where there is none
    soft_max: Vector
    max_move: Vector  # for each input, in a tick
    channel: ChannelSettings
    steps: int
    seed: int
    setpoints: Setpoints
    source: Mapping[str, Any]  # the tables as the user wrote them
    folder: Path  # where their relative paths start
    has_run: bool = False  # it is a past run's, so it opens even with a setpoint that trips

    @cached_property
    def controller(self) -> "ControllerSettings":
        """Reading this table loads the learners and their numerical libraries."""
        from lossyloop.controller.settings import CONTROLLER_KEYS, read_controller

        table = Section("", self.source, _TABLES).table("controller", CONTROLLER_KEYS)
        names = [signal.name for signal in self.plant.sensors + self.plant.actuators]
        return read_controller(table, self.layout, self.plant.period_s, names)

    @property
    def has_read_controller(self) -> bool:
        return "controller" in vars(self)

    @property
    def layout(self) -> Layout:
        """The state of the ideal plant: its outputs, and the last input where that is held."""
        return Layout(len(self.Q), len(self.R), holds=self.plant.actuation.on_drop == "hold")

    def replace(self, changes: Mapping[str, Any]) -> "Scenario":
        """A checked copy with keys like `channel.drop_rate` changed. None removes one."""
        if not (isinstance(changes, Mapping) and all(isinstance(key, str) for key in changes)):
            raise InputError(f'changes: expected the form {{"cost.R": 10}}, got {changes!r:.60}')
        source: Any = self.source
        for key, value in changes.items():
            source = _replaced(source, key.split("."), value)
        return _checked(_read(source, self.name, self.folder, has_run=self.has_run))

    def override(self, **options: Any) -> "Scenario":
        """A copy with the command line's options applied, as `load_scenario` takes them."""
        source = _overridden(self.source, **options)
        return self if source is self.source else _checked(_read(source, self.name, self.folder))

    def with_seed(self, seed: int) -> "Scenario":
        """Like `override(seed=...)`, without checking the rest again."""
        source = _replaced(self.source, ["run", "seed"], seed)
        vars(seeded := copy.copy(self)).update(seed=seed, source=source)
        return seeded


ScenarioLike: TypeAlias = Scenario | Mapping[str, Any] | str | os.PathLike[str]


def load_scenario(scenario: ScenarioLike, **options: Any) -> Scenario:
    """Read and check a TOML file, a built-in scenario by name, or a dict of the same shape.

    `options` replace its `learner`, `drop_rate`, `steps`, `seed`, `rate_hz`, `port` or `paper`.
    """
    return _checked(load_without_controller(scenario, **options))


def load_without_controller(scenario: ScenarioLike, **options: Any) -> Scenario:
    """For the plant's and the channel's processes: `[controller]` is read only if it is used."""
    if isinstance(scenario, Scenario):
        return scenario.override(**options)
    if isinstance(scenario, Mapping):
        return _read(_overridden(scenario, **options), UNNAMED, Path.cwd())
    if not isinstance(scenario, str | os.PathLike):
        raise InputError(f"scenario: expected a name, a file or a dict, got {scenario!r:.60}")
    path = Path(scenario)
    if not path.is_file():
        if str(scenario) not in scenarios.NAMES:
            hint = suggest(str(scenario), scenarios.NAMES)
            raise InputError(f"{scenario} is neither a file nor a built-in scenario; {hint}")
        path = scenarios.path(str(scenario))
    return _read(_overridden(read_toml(path), **options), path.stem, path.parent.resolve())


def load_stored_scenario(path: Path) -> Scenario:
    """The scenario in a run's folder."""
    if not path.is_file():
        raise InputError(f"{path} is missing from the run's folder")
    return _checked(_read(read_toml(path), path.stem, path.parent.resolve(), has_run=True))


def _checked(scenario: Scenario) -> Scenario:
    _ = scenario.controller
    return scenario


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, the limit for a scenario")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not in UTF-8; save it again with that encoding. PowerShell 5's > writes "
            "UTF-16, so there use `| Out-File -Encoding utf8 FILE`"
        ) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


@checked_call
def _overridden(
    source: Mapping[str, Any], *, learner: Any = None, drop_rate: float | None = None,
    steps: int | None = None, seed: int | None = None, rate_hz: float | None = None,
    port: str | None = None, paper: bool | None = None,
    freeze: bool | None = None, system: Any = None,
) -> Mapping[str, Any]:  # fmt: skip
    """None leaves a setting as it is."""
    top = Section("", source, _TABLES)
    controller = table if isinstance(table := top.get("controller"), Mapping) else {}
    if drop_rate is not None and top.table("channel", CHANNEL_KEYS).get("links"):
        raise InputError("--drop-rate: this scenario has links; set each one's in the file")
    changes = {
        "controller.learner": learner,
        "controller.paper": None if paper is False else paper,
        "controller.freeze": freeze or None,
        "channel.drop_rate": drop_rate,
        "controller.drop_rate": drop_rate if "drop_rate" in controller else None,
        "run.steps": steps,
        "run.seed": seed,
        "run.rate_hz": rate_hz,
        "plant.port": port,
        "plant.system": system,
    }
    changes = {key: value for key, value in changes.items() if value is not None}
    if rate_hz is not None:
        changes["plant.period_s"] = None
    if learner is not None and repr(controller.get("learner", learner)) != repr(learner):
        changes["controller.options"] = None  # they were the other learner's
    for key, value in changes.items():
        source = _replaced(source, key.split("."), value)
    return source


def _read(source: Mapping[str, Any], name: str, folder: Path, *, has_run: bool = False) -> Scenario:
    if "plant" in source:
        source = {**source, "plant": expand_system(source["plant"])}
    top = Section("", source, _TABLES)
    cost, run = top.table("cost", _COST_KEYS), top.table("run", _RUN_KEYS)
    rate_hz = run.number("rate_hz", low=1e-3, high=MAX_RATE_HZ) if "rate_hz" in run else None
    sizes = _stated_size(cost, "Q", "max_error"), _stated_size(cost, "R", "max_input")
    plant = read_plant(top.table("plant", PLANT_KEYS), rate_hz, sizes)
    n, m = len(plant.sensors), len(plant.actuators)
    Q = _read_weight(cost, "Q", "max_error", n)
    setpoints = read_setpoints(run, plant, folder, read_profile)
    if not has_run:
        check_setpoints(run, setpoints, plant, Q.diagonal())
    soft_min, soft_max = cost.soft_interval(plant.state_min, plant.state_max)
    steps = setpoints.starts[-1] + 1 if setpoints.profile else 1
    return Scenario(
        name=name,
        plant=plant,
        Q=Q,
        R=_read_weight(cost, "R", "max_input", m),
        soft_min=soft_min,
        soft_max=soft_max,
        max_move=cost.bound("max_move", m),
        channel=read_channel(
            top.table("channel", CHANNEL_KEYS), Context("", plant.period_s, folder, read_trace)
        ),
        steps=run.integer("steps", steps if steps > 1 else DEFAULT_STEPS, low=1, high=MAX_STEPS),
        seed=run.integer("seed", 0),
        setpoints=setpoints,
        source=source,
        folder=folder,
        has_run=has_run,
    )


def _stated_size(cost: Section, weight: str, largest: str) -> int:
    key = largest if largest in cost else weight
    return len(np.atleast_1d(as_array(cost.get(key, 1), cost.prefix + key, infinite=True)))


def _read_weight(cost: Section, weight: str, largest: str, size: int) -> Matrix:
    """The weight itself, or by Bryson's rule: one over the largest acceptable value, squared."""
    value = cost.get(weight, 1.0)
    if largest in cost:
        if weight in cost:
            raise cost.error(largest, f"it takes the place of {weight}; keep one of the two")
        bounds = cost.vector(largest, size, np.inf if weight == "Q" else 1.0)
        if bounds.min() <= 0:
            raise cost.expected(largest, "positive numbers")
        value = bounds**-2.0
    return as_weight(value, cost.prefix + weight, size, definite=weight == "R")


def _replaced(table: Any, path: list[str], value: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"cannot set {path[0]}: what holds it is not a table")
    key, *rest = path
    return {**table, key: _replaced(table.get(key) or {}, rest, value) if rest else value}
