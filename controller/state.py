"""Everything that a tick reads and writes, as arrays that compiled kernels can share."""

import struct
from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossyloop.controller.estimation.losses import LOSSES
from lossyloop.controller.estimation.screening import BURST
from lossyloop.core.arrays import Matrix, Vector
from lossyloop.core.layout import Layout

Records = NDArray[np.void]

HORIZON = 512  # ticks of sent inputs that are remembered, and so the farthest prediction
HISTORY = 1 << 16, 1 << 12  # ticks that are kept for identification: with few signals, and many
NO_CONSTRAINTS, NO_PARAMETERS = np.zeros((0, 0)), np.zeros(0)

STATUS = np.dtype(
    [
        *LOSSES.descr,
        # The clock.
        ("tick", np.int64),  # that the estimate is of
        ("rows", np.int64),  # ticks written to the history
        ("seen", np.int64),  # measurements so far, in earlier runs too
        ("delivered", np.int64),  # ticks whose command was not reported lost
        ("review_at", np.int64),  # the value of `rows` at which the supervisor is wanted
        # The layout.
        ("first_input", np.int64),
        ("history", np.int64),
        ("memory", np.int64),
        ("holds", np.int64),
        # Recursive least squares.
        ("learns", np.int64),
        ("constant", np.float64),  # 1 where the model has a load, else 0
        ("streak", np.int64),  # whole measurements in a row
        ("known", np.int64),  # applied inputs that are known, in a row
        ("samples", np.int64),
        # The observer.
        ("kalman", np.int64),  # if not, readings are taken as exact
        ("started", np.int64),  # whether the estimate rests on a reading
        ("screens_from", np.int64),  # the row after which wild readings are set aside
        ("outliers", np.int64),
        ("noted", np.int64),  # how many of them the caller has been told of
        # Change detection: a CUSUM of the squared innovations, in units of their variance.
        ("surprise", np.float64),  # their plain sum
        ("cusum", np.float64),
        ("score", np.float64),  # a fading sum of innovations times the inputs' predicted effect
        ("information", np.float64),  # and its variance, while the plant's gain is the model's
        ("onset", np.int64),  # the row at which it last left zero
        ("alarm", np.int64),
        ("alarm_from", np.int64),  # the row before which no alarm is raised
        # The law.
        ("pid_acts", np.int64),
        ("delivery", np.float64),  # the chance of arrival that the feedforward allows for; 0: none
        # The limit filter.
        ("learned", np.int64),  # whether it is told the law's input before that is clipped
        ("binding", np.int64),  # whether it changed the last input
        # The learner's episode.
        ("episode_due", np.int64),
        ("episode_ticks", np.int64),
        ("min_ticks", np.int64),
        ("max_ticks", np.int64),
        ("shrinkage", np.float64),  # det Σ now, over det Σ at the episode's start
        ("min_shrinkage", np.float64),
        ("dither_start", np.int64),
    ]
)

SENSOR = np.dtype(
    [
        ("setpoint", np.float64),
        ("reading", np.float64),  # the last one, or its prediction if it was lost or set aside
        ("raw", np.float64),  # the last one that came
        ("repeats", np.int64),  # how often in a row it has come
        ("resolution", np.float64),  # the smallest step between two readings
        ("drive", np.float64),  # the inputs' part of the last prediction
        ("noise", np.float64),  # the sensor's variance, for the Kalman filter
        ("variance", np.float64),  # of the innovation, by the model; 0 if unknown
        ("recent", np.float64),  # the innovation's recent mean square
        ("set_aside", np.int64),  # how many of the latest readings are
        ("suspects", np.float64, (BURST,)),  # the last readings that were, in a row; then NaN
        ("outlier", np.float64),  # the last that proved to be wild, and its tick
        ("outlier_tick", np.int64),
        ("soft_min", np.float64),
        ("soft_max", np.float64),
        ("beyond", np.int64),  # readings that were past these, and the last one's tick
        ("beyond_tick", np.int64),
    ]
)

ACTUATOR = np.dtype(
    [
        ("low", np.float64),  # the limits, and the safe input
        ("high", np.float64),
        ("safe", np.float64),
        ("least", np.float64),  # how far the law may go for now
        ("most", np.float64),
        ("move", np.float64),  # the largest change in a tick
        ("from_applied", np.int64),  # whether that counts from `applied`, or from the last command
        ("applied", np.float64),  # in the last tick
        ("bias", np.float64),
        ("feedforward", np.float64),  # for the ramps of the setpoint
        ("pid", np.float64),  # what the PID loops ask for
        ("transfer", np.float64),  # what is left of the last law's input, after a hand-over
        ("integral", np.float64),  # makes up what clipping and drops take from the mean input
        ("saturated", np.int64),  # ticks in a row at a limit
    ]
)

Status = namedtuple("Status", STATUS.names)  # type: ignore[misc, arg-type]
"""A copy of the status, which Python reads much faster than the record's fields."""

_unpack = struct.Struct("".join(STATUS[name].char for name in STATUS.names or ())).unpack


class State(NamedTuple):
    """The law is gain @ estimate + reference @ setpoint + bias, and any PID loops."""

    status: Records  # one STATUS
    sensors: Records
    actuators: Records
    loops: Records  # see `laws.pid`
    estimate: Vector  # the layout's state, and then the load on each output
    theta: Matrix  # the observer's model
    kalman: Matrix  # three matrices: the covariance P, the state's noise W, and room to work
    gain: Matrix
    reference: Matrix
    row: Vector  # room for a sample: (constant, state, applied input, next outputs)
    factor: Matrix  # see `estimation.posterior`
    sent: Matrix  # row tick % HORIZON: the input sent, the one wanted, and then the tick
    constraints: Matrix  # these two are the limit filter's; see `laws.limit_filter`
    parameters: Vector
    history: Matrix  # row rows % its length: the outputs, the input before them, the setpoint


def read_status(state: State) -> Any:
    """A `Status`."""
    return tuple.__new__(Status, _unpack(state.status.tobytes()))


def new_state(layout: Layout, loops: Records, factor: Matrix) -> State:
    n, m, none = layout.outputs, layout.inputs, np.zeros((0, 0))
    status, sensors = np.zeros(1, STATUS), np.zeros(n, SENSOR)
    status["last"] = status["tick"] = sensors["outlier_tick"] = -1
    sensors["resolution"] = np.inf
    state = State(
        status, sensors, np.zeros(m, ACTUATOR), loops, none, none, none, none, np.zeros((m, n)),
        none, factor, np.full((HORIZON, 2 * m + 1), -np.inf), NO_CONSTRAINTS, NO_PARAMETERS,
        np.empty((HISTORY[n + m > 8], 2 * n + m)),
    )  # fmt: skip
    return with_layout(state, layout, kalman=False)


def with_layout(state: State, layout: Layout, kalman: bool) -> State:
    """With a fresh estimate and gain of this layout's size. Its model predicts no change."""
    n, m, status = layout.outputs, layout.inputs, state.status[0]
    status["first_input"], status["holds"] = layout.first_input, layout.holds
    status["history"], status["memory"] = layout.history, layout.memory
    status["kalman"], status["started"] = kalman, False
    size = (layout.first_input + n) * kalman
    return state._replace(
        estimate=np.zeros(layout.states + n),
        theta=np.eye(n, layout.columns),
        kalman=np.zeros((3, size, size)),
        gain=np.zeros((m, layout.states + n)),
        row=np.zeros(1 + layout.columns + n),
    )
