"""Small scenarios for tests to vary."""

import copy

DOUBLE_INTEGRATOR = {
    "plant": {"A": [[1.0, 0.5], [0.0, 1.0]], "B": [[0.125], [0.5]], "period_s": 0.01},
    "cost": {"Q": 1.0, "R": 1.0},
    "channel": {"drop_rate": 0.2},
    "controller": {"learner": "tsde", "initial_gain": [[-0.2, -0.7]]},
    "run": {"steps": 600, "seed": 3},
}
SCALAR = {"plant": {"A": 1.2, "B": 2.2}, "controller": {"learner": "oracle"}}
STABLE = {"plant": {"A": 0.8, "B": 1.0}, "controller": {"learner": "ce"}}


def varied(scenario=DOUBLE_INTEGRATOR, **tables):
    """A copy with some keys of some tables changed. None removes a key."""
    result = copy.deepcopy(scenario)
    for name, changes in tables.items():
        merged = result.get(name, {}) | changes
        result[name] = {key: value for key, value in merged.items() if value is not None}
    return result
