"""Fits a scenario to a board, or says why it does not fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lossyloop.core.errors import InputError
from lossyloop.plant.serial.protocol import BoardActuator, BoardSensor, Identity
from lossyloop.plant.settings import PlantSettings, Signal

LATEST_SWITCH = 0.85  # of a tick
AMPLE_S = 0.25  # a slow plant gains nothing from a longer wait for its command
HOST_S = 0.002  # what a safe rate leaves for the channel and the controller
LEAST_HOST_S = 0.0003  # with less than this, hardly a command would be in time


class Drive(NamedTuple):
    """An actuator's calibration, with the counts that both the scenario and the board allow."""

    scale: float
    offset: float
    lowest: int
    highest: int
    slew: float  # counts a second


def check_channels(settings: PlantSettings, board: Identity) -> None:
    wrong = []
    # A mixed rig's sensors are simulated.
    if not settings.model and len(settings.sensors) != len(board.sensors):
        wrong.append(_compare("sensor", board.sensors, len(settings.sensors)))
    if len(settings.actuators) != len(board.actuators):
        wrong.append(_compare("actuator", board.actuators, len(settings.actuators)))
    if wrong:
        raise InputError(
            f"the board {board.name!r} on {settings.port} has {' and '.join(wrong)}. "
            "List the same channels in the scenario as in the sketch, or choose another port"
        )


def _compare(kind: str, channels: Sequence[BoardSensor | BoardActuator], expected: int) -> str:
    count, names = len(channels), ", ".join(channel.name for channel in channels)
    return f"{count} {kind}{'s' * (count != 1)} ({names}) where the scenario has {expected}"


def fit_drives(settings: PlantSettings, board: Identity) -> list[Drive]:
    limits = settings.actuation
    columns = (limits.input_min, limits.input_max, limits.safe_input, settings.slew_limit.tolist())
    return list(map(_fit_drive, settings.actuators, board.actuators, *columns))


def _fit_drive(
    signal: Signal, own: BoardActuator, low: float, high: float, safe: float, slew: float
) -> Drive:
    def counts(value: float) -> float:
        return (value - signal.offset) / signal.scale

    # The board falls back on its own value when it resets, so there cannot be two.
    if not abs(counts(safe) - own.safe) <= 0.5:
        raise InputError(
            f"plant.safe_input: {safe:g} for {signal.name}, but the board's safe output is "
            f"{signal.scale * own.safe + signal.offset:g} ({own.safe} counts), which it takes at "
            "power-up and after a reset. Change the scenario or the sketch so that they agree"
        )
    first, last = sorted(min(max(counts(end), own.lowest), own.highest) for end in (low, high))
    # Rounded inwards, but a scale written to a few digits does not cost the last count.
    lowest, highest = min(math.ceil(first - 0.01), own.safe), max(math.floor(last + 0.01), own.safe)
    if lowest == highest and low < high:
        raise InputError(
            f"plant.input_min, input_max: {low:g} to {high:g} leaves {signal.name} no room to move "
            f"in whole counts from {own.lowest} to {own.highest}. Set its scale in plant.actuators"
        )
    return Drive(signal.scale, signal.offset, lowest, highest, min(slew / abs(signal.scale), 1e30))


def choose_offset(settings: PlantSettings, period_s: float, round_trip_s: float) -> float:
    """The share of a tick from the sample to the switch. A late one gives the host most time."""
    return settings.switch_offset or min(LATEST_SWITCH, round(round_trip_s + AMPLE_S, 2) / period_s)


def highest_rate(round_trip_s: float) -> float:
    return LATEST_SWITCH / (round_trip_s + HOST_S)


def fit_timeout(settings: PlantSettings, board: Identity, period_s: float, offset: float) -> float:
    """The timeout runs from the sample that a command answers, and must reach the next switch."""
    shortest_s = (1 + offset) * period_s + 1e-5
    if board.max_timeout_s < shortest_s:
        raise InputError(
            f"run.rate_hz: the board allows at most {board.max_timeout_s:g} s without a command, "
            f"too little for ticks of {period_s:g} s. Raise the rate, or the sketch's timeout"
        )
    if settings.command_timeout_s < shortest_s:
        raise InputError(
            f"plant.command_timeout_s: a board needs two ticks or more, {2 * period_s:g} s"
        )
    return min(settings.command_timeout_s, board.max_timeout_s)
